"""Predictors on features, and the solvers that fit them."""
