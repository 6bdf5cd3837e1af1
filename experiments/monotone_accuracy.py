"""Compare ROC AUC with LightGBM's under the same monotone constraints, on the same test rows.

    python -m experiments.monotone_accuracy DIRECTORY

DIRECTORY has hmeq.parquet and heloc.parquet, with the column `target`. It needs lightgbm.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV

from experiments.harness import disable_warnings, print_header, print_row, run_in_process
from pipeline.artifacts.layout import Artifact

SEEDS = (1, 2, 3)
LIGHTGBM_GRID = {"num_leaves": [4, 31], "n_estimators": [100, 400]}
# By table: the label of a default, the columns that raise its risk, and those that lower it.
CONSTRAINTS = {
    "hmeq": ("1", ["DEROG", "DELINQ", "NINQ", "DEBTINC"], ["CLAGE", "YOJ"]),
    "heloc": (
        "Bad",
        ["NumInqLast6M", "NetFractionRevolvingBurden"],
        [
            *("ExternalRiskEstimate", "MSinceOldestTradeOpen", "AverageMInFile"),
            *("NumSatisfactoryTrades", "PercentTradesNeverDelq", "MaxDelqEver"),
        ],
    ),
}


def score_split(path: Path, seed: int) -> tuple[float, float]:
    """Return the test ROC AUC of the pipeline and of LightGBM."""
    positive, increasing, decreasing = CONSTRAINTS[path.stem]
    directions = dict.fromkeys(increasing, "increasing") | dict.fromkeys(decreasing, "decreasing")
    overrides = [f"model.monotone.{name}={direction}" for name, direction in directions.items()]
    overrides += ["data.target=target", f"data.positive={positive}", "tune.metric=roc_auc"]
    run = run_in_process(path, *overrides, f"seed={seed}", "until=evaluate")
    predictions = run.read_table(Artifact.PREDICTIONS)

    X = pd.read_parquet(path)
    y = X.pop("target") == positive
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    signs = [(name in increasing) - (name in decreasing) for name in X]
    model = LGBMClassifier(learning_rate=0.05, monotone_constraints=signs, n_jobs=1, verbose=-1)
    search = GridSearchCV(model, LIGHTGBM_GRID, scoring="roc_auc", cv=3)
    search.fit(X.drop(predictions.row), y.drop(predictions.row))
    X_test, y_test = X.iloc[predictions.row], y.iloc[predictions.row]
    return roc_auc_score(y_test, predictions.score), search.score(X_test, y_test)


def main() -> None:
    disable_warnings()
    print_header("ROC AUC under monotone constraints", "table", "pipeline", "LightGBM", "by split")
    for name in CONSTRAINTS:
        scores = np.array([score_split(Path(sys.argv[1], f"{name}.parquet"), x) for x in SEEDS])
        differences = " ".join(f"{ours - peer:+.4f}" for ours, peer in scores)
        print_row(name, *(f"{mean:.4f}" for mean in scores.mean(axis=0)), differences)


if __name__ == "__main__":
    main()
