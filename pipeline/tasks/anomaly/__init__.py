"""Anomaly detection: a one-class SVM that is trained on normal rows only."""
