# Train a 3D baseline, chosen with network=.
name: volume
