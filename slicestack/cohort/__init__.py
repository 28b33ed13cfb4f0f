"""Labels, tasks, splits, the slice store and the phantom cohort."""
