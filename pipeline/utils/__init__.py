"""General utilities for all layers: arrays, errors, files, paths and threads."""
