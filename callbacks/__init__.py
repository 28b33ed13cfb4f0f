"""What happens around a stage: its log, checkpoint, progress bar and hand-off."""
