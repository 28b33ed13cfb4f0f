# Train the slice encoder, and score it by slice voting.
name: slice
