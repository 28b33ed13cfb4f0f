# CSV logs, and Weights & Biases.
mode: offline  # Or online.
project: slicestack
entity: null
group: null  # By default the sweep, or else the cohort and split.
log_scans: false  # Also log predictions with their scan names and patient ids.
