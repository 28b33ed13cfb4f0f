# What stage 2 is given for each slice.
stages: 2  # How many of a ResNet's last stages are pooled.
frozen: true  # Also what the encoder saw before stage 1, for a second aggregator.
mirror: true  # Mirror every other slice, if the encoder learned with flips.
histograms: true  # Also how much of the slice has each density, for two more aggregators.
lesions: true  # The same for the lesions that stage 1 draws, if it learned from masks.
