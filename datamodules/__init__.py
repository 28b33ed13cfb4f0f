"""From settings to a split cohort, and from a fold to batches."""
