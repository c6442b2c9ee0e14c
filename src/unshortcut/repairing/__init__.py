"""Refitting the last layer of a model that was made elsewhere."""
