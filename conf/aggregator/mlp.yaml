name: mlp
_target_: slicestack.networks.aggregators.Mlp
width: 128
dropout: 0.3
