"""Synthetic searches, in the format of the tune stage's files."""

import numpy as np
import pandas as pd

from pipeline.artifacts.records.run import TuningResult
from pipeline.report.search_grid import build_search_heatmap

TRIAL_DEFAULTS = {
    "state": "COMPLETE",
    "scaler": "standard",
    "multiclass": "ovo",
    "class_weight": "none",
    "kernel": "laplace",
    "degree": 0,
    "coef0": 0.0,
    "solver": "exact",
    "rows": 800,
    "validation_rows": 200,
    "folds": 5,
    "support_share": 0.4,
    "recall_a": 0.9,
    "recall_b": 0.7,
}


def compute_score(C, gamma):
    """Return a unimodal score that differs between grid points."""
    return 0.5 + 0.4 * np.exp(-((np.log2(C) - 2.4) ** 2 + (np.log2(gamma or 1) + 2.6) ** 2) / 40)


def make_trial(C, gamma, **overrides):
    return TRIAL_DEFAULTS | {"C": C, "gamma": gamma, "score": compute_score(C, gamma)} | overrides


def make_grid_trials():
    return [make_trial(2.0**x, 2.0**y) for x in range(-1, 8, 2) for y in range(-6, 1, 2)]


def build_heatmap(trials, best_index=-1, strategy="guided", metric="accuracy"):
    table = pd.DataFrame(trials).assign(number=range(len(trials)))
    table["log2_C_offset"] = np.log2(table.C / table.C[0]).round(6)
    table["log2_gamma_offset"] = np.log2(table.gamma.astype(float))
    summary = {"metric": metric, "standard_error": 0.005, "work": 1, "final_rows": 1000}
    best = TuningResult.model_validate(table.iloc[best_index].to_dict() | summary)
    return build_search_heatmap(table, best, strategy, is_multiclass=False)
