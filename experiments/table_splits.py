"""The train/test splits of the real tables, and a cache of each model's scores on them."""

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold, train_test_split

SIZES = ["small", "large"]
# From these sizes, one fold of a small table gives a stable score.
SINGLE_FOLD_MIN_ROWS = 2200
SINGLE_FOLD_MIN_CLASS_ROWS = 300


@dataclass(frozen=True)
class Split:
    name: str
    train: pd.DataFrame
    test: pd.DataFrame


@dataclass(frozen=True)
class Scores:
    balanced_accuracy: float
    roc_auc: float
    choice: str = ""  # The selected kernel and scaler. The name is a key of the cached files.


def parse_args(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", type=Path)
    parser.add_argument("cache_dir", type=Path, metavar="WORK")
    parser.add_argument("--only", nargs="+", choices=SIZES, default=SIZES)
    return parser.parse_args()


def list_tables(directory: Path) -> list[Path]:
    return sorted(directory.glob("*.parquet"), key=lambda path: path.name.lower())


def make_splits(path: Path) -> list[Split]:
    table = pd.read_parquet(path)
    y = table.target.to_numpy()
    if path.parent.name == "large":
        indices = np.arange(len(table))
        folds = [train_test_split(indices, test_size=0.2, stratify=y, random_state=0)]
    else:
        folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(y, y))
        if (
            len(table) > SINGLE_FOLD_MIN_ROWS
            and table.target.value_counts().min() >= SINGLE_FOLD_MIN_CLASS_ROWS
        ):
            folds = folds[:1]
    return [
        Split(f"{path.parent.name}-{path.stem}-{index}", table.iloc[train], table.iloc[test])
        for index, (train, test) in enumerate(folds)
    ]


def get_cached_scores(
    model: str, score: Callable[[Split], Scores], path: Path, cache_dir: Path
) -> Scores:
    """Return the mean scores over a table's splits, computing only those not yet cached."""
    cache_dir.mkdir(parents=True, exist_ok=True)
    results = []
    for split in make_splits(path):
        file = cache_dir / f"{model}-{split.name}.json"
        if not file.is_file():
            file.write_text(json.dumps(asdict(score(split))))
        results.append(json.loads(file.read_text()))
    table = pd.DataFrame(results)
    return Scores(table.balanced_accuracy.mean(), table.roc_auc.mean(), table.choice.mode()[0])
