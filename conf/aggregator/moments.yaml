name: moments
_target_: slicestack.networks.aggregators.Moments
dropout: 0.3
