name: gru
_target_: slicestack.networks.aggregators.Gru
width: 64
dropout: 0.3
