"""Compare the CPU time of a regression grid with that of GridSearchCV over scikit-learn's SVR.

Each TABLE is a Parquet file of numeric columns, whose target column is `target`. The reference is
timed on the first fold, and scaled to all five.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from experiments.harness import (
    disable_warnings,
    get_temp_dir,
    print_header,
    print_row,
    run_in_process,
)
from pipeline.artifacts.layout import Artifact

FOLD_COUNT = 5
C_VALUES = [2.0**exponent for exponent in range(-5, 8, 2)]  # In standard deviations of the target.
GAMMA_VALUES = [2.0**exponent for exponent in range(-6, 3, 2)]  # Divided by the feature count.
EPSILON = 0.1  # In standard deviations of the target.


def measure_grid(path: Path) -> None:
    table = pd.read_parquet(path).select_dtypes("number")
    table["target"] = (table.target - table.target.mean()) / table.target.std()
    table.to_parquet(copy := get_temp_dir() / path.name)
    X, y = table.drop(columns="target"), table.target
    gamma_values = [gamma / X.shape[1] for gamma in GAMMA_VALUES]
    overrides = (
        *("task=regression", "data.target=target", "compute.jobs=1", "tune=grid"),
        *("scale.method=standard", "model.kernel=rbf", f"tune.epsilon={EPSILON}"),
    )
    run_in_process(
        copy, *overrides, "tune.C=1", "tune.gamma=0.1", "until=tune"
    )  # Loads the solver.
    start = time.process_time()
    run = run_in_process(
        copy, *overrides, f"tune.C={C_VALUES}", f"tune.gamma={gamma_values}", "until=tune"
    )
    seconds = time.process_time() - start

    folds = run.read_table(Artifact.ROWS).fold
    split = np.flatnonzero(folds > 0), np.flatnonzero(folds == 0)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), SVR(epsilon=EPSILON, cache_size=2000)),
        {"svr__C": C_VALUES, "svr__gamma": gamma_values},
        scoring="neg_root_mean_squared_error",
        cv=[split],
        refit=False,
    )
    start = time.process_time()
    search.fit(X, y)
    reference_seconds = FOLD_COUNT * (time.process_time() - start)
    trials = run.read_table(Artifact.TRIALS).sort_values(["C", "gamma"])
    difference = np.abs(trials.fold_0 + search.cv_results_["mean_test_score"]).max()
    ratio = reference_seconds / seconds
    print_row(path.stem, len(table), seconds, reference_seconds, ratio, f"{difference:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path, metavar="TABLE")
    args = parser.parse_args()
    disable_warnings()
    columns = "rows", "ours, s", "GridSearchCV, s", "ratio", "largest RMSE difference"
    print_header("A regression grid of 35 points", "table", *columns)
    for path in args.tables:
        measure_grid(path)


if __name__ == "__main__":
    main()
