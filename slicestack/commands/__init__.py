"""One module for each `slicestack` command. Its `run` takes the parsed options."""
