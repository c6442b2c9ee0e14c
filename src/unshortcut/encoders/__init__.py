"""Inputs to features. Nothing here imports torch until a network has to run."""
