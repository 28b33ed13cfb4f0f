name: resnet3d
_target_: slicestack.networks.volumes.video_resnet
architecture: r3d_18
