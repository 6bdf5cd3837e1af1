"""Supervised metric learning for `scale.method=weighted`. docs/model.md derives it."""
