"""From a file or folder to a `Scan`, and from a `Scan` to the slices that a network sees."""
