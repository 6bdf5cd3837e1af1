"""Regression: a numeric target, epsilon-insensitive losses and conformal prediction intervals."""
