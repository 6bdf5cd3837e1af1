"""Simulate how often the audit's rate tests flag a run, with and without a true disparity."""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

from pipeline.evaluation.disparity import RATE_NAMES, compare_rates
from pipeline.evaluation.holdout import HoldoutPredictions
from pipeline.evaluation.subgroups import compute_significance_level
from pipeline.metrics.classification import ClassificationPredictions

# Rows, subgroups of each column, rows per group, and the shift of the first subgroup's score.
SCENARIOS = [
    (100, [2], 1, 0.0),
    (400, [2], 1, 0.0),
    (400, [2, 5], 1, 0.0),
    (400, [2], 10, 0.0),
    (400, [2], 1, 0.5),
    (400, [2], 1, 1.0),
]


def is_flagged(
    seed: int, row_count: int, subgroup_counts: list[int], group_size: int, shift: float
) -> bool:
    """Return whether any rate differs significantly in one simulated test set."""
    rng = np.random.default_rng(seed)
    groups = np.arange(row_count) // group_size
    columns = [rng.integers(count, size=row_count)[groups] for count in subgroup_counts]
    y_true = (rng.random(row_count)[groups] < 0.3).astype(int)
    scores = 1.5 * y_true - 1 + rng.normal(size=row_count)[groups]
    scores += shift * (columns[0] == 0)
    y_score = np.column_stack([-scores, scores])
    predictions = ClassificationPredictions(y_true, (scores > 0).astype(int), y_score)
    holdout = HoldoutPredictions(predictions, expit(y_score), groups, pd.DataFrame(index=groups))
    level = compute_significance_level(subgroup_counts, has_rates=True)
    for values in columns:
        subgroups = np.unique(values)
        for value in subgroups[:1] if len(subgroups) == 2 else subgroups:
            row = compare_rates(holdout, np.flatnonzero(values == value), level, seed)
            if any(row[f"{name}_differs"] for name in RATE_NAMES):
                return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    run_count = parser.parse_args().runs
    print("rows, subgroups, group size, shift: flagged runs")
    for scenario in SCENARIOS:
        count = sum(is_flagged(seed, *scenario) for seed in range(run_count))
        print(f"{scenario}: {count} of {run_count}", flush=True)


if __name__ == "__main__":
    main()
