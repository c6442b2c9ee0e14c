"""Pairs made by editing images or texts."""
