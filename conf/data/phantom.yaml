# Synthetic chest CTs, made on first use.
kind: phantom
default_task: covid_vs_none
size: 96
depth: 16
window: auto
phantom:
  scans: 150
  size: 128
  slices: [12, 18]
  difficulty: 0
  seed: 0
