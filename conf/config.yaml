# Every setting is described in docs/settings.md.
defaults:
  - _self_
  - stage: all
  - data: phantom
  - task: default
  - encoder: resnet18
  - embedding: rich
  - aggregator: moments
  - network: plain
  - trainer: default
  - logger: wandb
  - experiment: null
  - debug: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
work_dir: work  # Caches, splits, encoders and runs.
run_dir: null  # One run's folder; under -m, the folder of the sweep's runs.

split:
  seed: 0
  test: 0.2
  val: 0.15
  folds: 1
  fold: null  # Run only this fold, counting from 0.
  file: null  # A published split.

augment:
  rotation: 45
  scale: 0.1
  shift: null  # Pixels; by default 5% of data.size.
  noise: 0.01
  flip: true
  kernel: 0

contrastive:
  epochs: 0
  batch_size: 64
  lr: 1e-4
  weight_decay: 0.05
  schedule: one_cycle

slice:
  epochs: null  # Follows the size of the cohort.
  batch_size: 32
  lr: 3e-4
  weight_decay: 0.05
  schedule: one_cycle
  head_lr_factor: 2.5
  bag: 8
  multi_instance: true
  masks: true
  outlines: true
  masked_share: 0.5
  centred: true
  averaged: true

aggregate:
  epochs: 15
  batch_size: 16
  lr: 5e-4
  weight_decay: 0.05
  schedule: one_cycle
  standardise: true
  slice_head: true
  histogram_lr_factor: 4

finetune:
  epochs: 2
  batch_size: 4
  lr: 3e-5
  weight_decay: 0.05
  schedule: one_cycle
  blocks: 2

volume:
  epochs: 30
  batch_size: 8
  lr: 1e-3
  weight_decay: 0.05
  schedule: one_cycle

calibration:
  sensitivity: null  # A target, such as 0.95, for the threshold.

hydra:
  output_subdir: null
  job:
    chdir: false
  run:
    dir: ${folder:${work_dir}}/runs
  sweep:
    dir: ${folder:${run_dir},${work_dir}/sweeps/${now:%Y-%m-%d_%H-%M-%S_%f}}
    subdir: .
  help:
    header: slicestack-train learns to classify whole scans. With no data, it uses a synthetic cohort.
    footer: ""
