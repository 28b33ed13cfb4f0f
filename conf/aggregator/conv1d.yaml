name: conv1d
_target_: slicestack.networks.aggregators.Conv1d
width: 64
dropout: 0.3
