"""Measurements that the docs quote. Each module is a command: `python -m benchmarks.NAME`."""
