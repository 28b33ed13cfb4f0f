# Train the slice encoder, then the aggregator.
name: all
