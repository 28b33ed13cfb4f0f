# A CSV, TSV or xlsx table of scans and labels.
kind: table
labels: null
default_task: as_labelled
size: 224
depth: 64
window: auto
crop: true
series: ""
clinical: []  # Columns to fuse with the scan, such as [age,crp].
columns:  # Your headers, where they differ from these names; null ignores a column.
  scan: ""
  label: ""
  patient: ""
  split: ""
  mask: ""
  series: ""
