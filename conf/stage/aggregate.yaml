# Train an aggregator on an encoder from an earlier run.
name: aggregate
