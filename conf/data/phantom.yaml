# Synthetic chest CTs, made on first use.
kind: phantom
default_task: covid_vs_none
size: 80
depth: 12
window: auto
crop: true
phantom:
  scans: 120
  size: 128
  slices: [10, 14]
  difficulty: 0
  seed: 0
