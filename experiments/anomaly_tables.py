"""Compare the default anomaly detector, trained without labels, with scikit-learn's.

TABLES is a directory of Parquet files whose column `target` is 1 for an anomaly. TABLES.csv, beside
it, has each table's ROC AUC under `nearest_neighbours` and `isolation_forest`. Training uses the
first half of the normal rows, and the test all other rows.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

from experiments.harness import (
    disable_warnings,
    get_temp_dir,
    print_header,
    print_row,
    run_in_process,
)
from experiments.table_splits import list_tables
from pipeline import load_model


def score_table(path: Path) -> list[float]:
    """Return the ROC AUC, the false positive rate and the CPU seconds of training."""
    table = pd.read_parquet(path)
    y = table.pop("target")
    train = table[y == 0].iloc[: (y == 0).sum() // 2]
    file = get_temp_dir() / "train.parquet"
    train.to_parquet(file, index=False)
    start = time.process_time()
    run = run_in_process(file, "task=anomaly", "until=evaluate")
    seconds = time.process_time() - start
    predictions = load_model(run.root).predict(table.drop(train.index))
    y_test = y[predictions.index]
    rate = (predictions.prediction[y_test == 0] == "anomaly").mean()
    return [roc_auc_score(y_test, predictions.score), rate, seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, metavar="TABLES")
    tables = parser.parse_args().tables
    disable_warnings()
    peers = pd.read_csv(tables.with_suffix(".csv"), index_col="table")
    columns = "ROC AUC", "false positive rate", "CPU seconds", "5 neighbors", "isolation forest"
    print_header("Anomaly detection", "table", *columns)
    rows = []
    for path in list_tables(tables):
        rows.append(
            [*score_table(path), *peers.loc[path.stem, ["nearest_neighbours", "isolation_forest"]]]
        )
        print_row(path.stem, *rows[-1])
    print_row("mean", *pd.DataFrame(rows).mean())


if __name__ == "__main__":
    main()
