"""Imputation, scaling and encoding, fitted on the training rows of each fold."""
