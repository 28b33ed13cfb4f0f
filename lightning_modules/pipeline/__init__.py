"""Running the stages: `job` is the whole of it, and the place to start reading."""
