"""Compare the default regression model with CatBoost and LightGBM on real tables.

TABLES is a directory of Parquet files whose target column is `target`. TABLES.csv, beside it, has
each table's RMSE under `catboost` and `lightgbm`, on the splits of `make_splits`.
Results are cached in WORK, so an interrupted benchmark resumes.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, train_test_split

from experiments.harness import (
    disable_warnings,
    get_temp_dir,
    print_header,
    print_row,
    run_in_process,
)
from experiments.table_splits import SINGLE_FOLD_MIN_ROWS, Split, list_tables
from pipeline.artifacts.records.evaluate import MetricValues
from pipeline.metrics.registry import METRICS


def make_splits(path: Path) -> list[Split]:
    table = pd.read_parquet(path)
    indices = np.arange(len(table))
    folds = list(KFold(3, shuffle=True, random_state=0).split(indices))
    if path.parent.name.endswith("large"):
        folds = [train_test_split(indices, test_size=0.2, random_state=0)]
    elif len(table) > SINGLE_FOLD_MIN_ROWS:
        folds = folds[:1]
    return [
        Split(f"{path.parent.name}-{path.stem}-{index}", table.iloc[train], table.iloc[test])
        for index, (train, test) in enumerate(folds)
    ]


def score_split(split: Split, cache_dir: Path) -> dict[str, Any]:
    """Return the test metrics of the default settings, the CPU time, and the failed checks."""
    file = cache_dir / f"{split.name}.json"
    if not file.is_file():
        train, test = get_temp_dir() / "train.parquet", get_temp_dir() / "test.parquet"
        split.train.to_parquet(train, index=False)
        split.test.to_parquet(test, index=False)
        overrides = "task=regression", "data.target=target", f"data.test_path={test}"
        start = time.process_time()
        run = run_in_process(train, *overrides, "until=evaluate", directory=cache_dir / split.name)
        seconds = time.process_time() - start
        failed = [name for name, check in run.load_checks().items() if check.failed]
        result = run.load(MetricValues).root | {"seconds": seconds, "failed": failed}
        file.write_text(json.dumps(result))
    return json.loads(file.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, metavar="TABLES")
    parser.add_argument("cache_dir", type=Path, metavar="WORK")
    parser.add_argument("--only", nargs="+", help="names of tables")
    args = parser.parse_args()
    disable_warnings()
    peers = pd.read_csv(args.tables.with_suffix(".csv"), index_col="table")
    columns = "RMSE", "/ CatBoost", "/ LightGBM", "coverage", "CPU seconds", "failed checks"
    print_header("Regression", "table", *columns)
    ratios = []
    for path in list_tables(args.tables):
        if args.only and path.stem not in args.only:
            continue
        results = pd.DataFrame(score_split(split, args.cache_dir) for split in make_splits(path))
        rmse = results.rmse.mean()
        ratios.append(rmse / peers.catboost[path.stem])
        print_row(
            path.stem,
            METRICS["rmse"].format(rmse),
            f"{ratios[-1]:.3f}",
            f"{rmse / peers.lightgbm[path.stem]:.3f}",
            f"{results.interval_coverage.mean():.1%}",
            f"{results.seconds.mean():.0f}",
            ", ".join(sorted(set(results.failed.sum()))),
        )
    win_count = sum(ratio < 1 for ratio in ratios)
    print(f"\nMedian ratio to CatBoost {np.median(ratios):.3f}; {win_count} of {len(ratios)} won.")


if __name__ == "__main__":
    main()
