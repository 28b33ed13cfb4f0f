"""What each stage optimises. `pipeline` runs the stages."""
