"""From data that has been read to a model: what fit, compare and audit share."""
