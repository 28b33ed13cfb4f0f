name: transformer
_target_: slicestack.networks.aggregators.Transformer
width: 64
dropout: 0.1
