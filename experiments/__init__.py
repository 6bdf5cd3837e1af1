"""Benchmarks and simulations. Run one with `python -m experiments.NAME --help`."""
