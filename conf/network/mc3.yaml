name: mc3
_target_: slicestack.networks.volumes.video_resnet
architecture: mc3_18
