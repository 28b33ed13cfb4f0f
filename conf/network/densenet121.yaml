name: densenet121
_target_: slicestack.networks.volumes.densenet121
