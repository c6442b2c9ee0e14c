"""Findings as terminal tables, HTML and plots."""
