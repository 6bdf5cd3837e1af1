"""Helpers for tests of the evaluate stage."""

import numpy as np

from tests.support import ONE_CELL, get_failures, make_frame, train


def evaluate(table, *overrides):
    """Run up to the evaluate stage with fixed hyperparameters, and assert that no step failed."""
    run = train(table, *ONE_CELL, *overrides, until="evaluate")
    assert not get_failures(run)
    return run


def make_random_label_table(row_count, feature_count=3, seed=0):
    rng = np.random.default_rng(seed)
    return make_frame(rng.normal(size=(row_count, feature_count)), rng.integers(2, size=row_count))
