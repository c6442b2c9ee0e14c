"""Boosted trees: LightGBM grows them, and they are kept and run as plain arrays."""
