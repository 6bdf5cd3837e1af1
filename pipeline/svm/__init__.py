"""Support vector machine solvers, multiclass strategies and decision functions."""
