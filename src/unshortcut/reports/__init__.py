"""Figures with intervals, verdicts against another model, and their text and pages."""
