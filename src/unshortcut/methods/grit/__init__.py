"""GRIT: keep a model from using the directions in which invariant pairs differ."""
