"""Heads: predictors on features, the learners that fit them, and the choice of their settings."""
