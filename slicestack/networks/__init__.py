"""Encoders, aggregators, 3D baselines, losses and augmentation, in plain torch."""
