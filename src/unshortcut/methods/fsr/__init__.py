"""FSR: find the strongest feature with datamodels, and weaken it."""
