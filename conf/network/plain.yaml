name: plain
_target_: slicestack.networks.volumes.plain
width: 16
