# @package _global_
# One epoch a stage on small slices: does everything run?
data:
  size: 32
  depth: 8
trainer:
  max_epochs: 1
logger:
  mode: disabled
