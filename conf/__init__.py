"""Hydra configs, and the schema that checks them."""
