name: attention
_target_: slicestack.networks.aggregators.GatedAttention
width: 64
dropout: 0.3
