"""Diagnostic checks of a trained model: fit, leakage and label noise."""
