"""Fitted models: ours with their file and export, and those that were made elsewhere."""
