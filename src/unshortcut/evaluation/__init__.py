"""Figures with intervals, and the verdict against another model."""
