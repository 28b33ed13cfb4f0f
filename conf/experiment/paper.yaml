# @package _global_
# The recipe of Garg, Garg and Duncan (2025), on our split.
defaults:
  - override /encoder: resnet50
  - override /embedding: plain
  - override /aggregator: mlp

data:
  size: 128
  depth: 64
  crop: false

encoder:
  drop_stages: 0

augment:
  rotation: 15
  scale: 0.1
  shift: 10
  noise: 0.01
  flip: false
  kernel: 0

slice:
  epochs: 100
  batch_size: 16
  lr: 1e-3
  weight_decay: 0
  schedule: constant
  head_lr_factor: 1
  bag: 1
  multi_instance: false
  masks: false
  outlines: false
  masked_share: 0
  centred: false
  averaged: false

aggregate:
  epochs: 100
  batch_size: 16
  lr: 1e-3
  weight_decay: 0
  schedule: constant
  standardise: false
  slice_head: false
  histogram_lr_factor: 1
