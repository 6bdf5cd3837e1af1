"""Measure the error rates of group detection on generated families of tables.

    python -m experiments.group_detection [--first-seed N]

Only the split is computed. Each table draws its size and its parameters from its seed.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from pipeline.config.compose import compose_config
from pipeline.config.schema import Settings
from pipeline.data.dataset import load_dataset
from pipeline.stages.split import split_table
from pipeline.tasks.classification.labels import LabelParser
from pipeline.utils.errors import InputError

type Table = tuple[pd.DataFrame, np.ndarray | None]  # With each row's subject, if it has one.

TABLES_PER_FAMILY = 40
MAX_SPLIT_SUBJECT_FRACTION = 0.2  # With more subjects in several folds, detection has failed.


def make_noise(rng: np.random.Generator, row_count: int, column_count: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(row_count, column_count)).round(2)).add_prefix("x")


def draw_subjects(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's subject, and each row's label, which is random for each subject."""
    subject_count = rng.integers(40, 200)
    sizes = rng.integers(2, 10, subject_count)
    subjects = rng.permutation(np.repeat(np.arange(subject_count), sizes))
    return subjects, rng.integers(2, size=subject_count)[subjects]


def make_unnamed_identifier(rng: np.random.Generator) -> Table:
    subjects, y = draw_subjects(rng)
    table = make_noise(rng, len(y), 6) + rng.normal(size=(subjects.max() + 1, 6))[subjects]
    return table.assign(code=[f"k{subject}" for subject in subjects], y=y), subjects


def make_shared_attributes(rng: np.random.Generator) -> Table:
    subjects, y = draw_subjects(rng)
    count = subjects.max() + 1
    table = make_noise(rng, len(y), rng.integers(3, 15)).assign(
        age=rng.integers(20, 80, count)[subjects],
        height=rng.normal(170, 9, count).round(rng.integers(2))[subjects],
        weight=rng.normal(75, 12, count).round(rng.integers(2))[subjects],
    )
    return table.assign(y=y), subjects


def make_near_duplicates(rng: np.random.Generator) -> Table:
    subjects, y = draw_subjects(rng)
    column_count = rng.integers(6, 40)
    centers = rng.normal(size=(subjects.max() + 1, column_count))
    jitter = rng.uniform(0.02, 0.45) * make_noise(rng, len(y), column_count)
    return (jitter + centers[subjects]).assign(y=y), subjects


def make_clusters(rng: np.random.Generator) -> Table:
    X, y = make_classification(
        rng.integers(200, 3000),
        rng.integers(8, 40),
        n_informative=6,
        n_clusters_per_class=rng.integers(1, 6),
        class_sep=rng.uniform(0.5, 3),
        random_state=rng.integers(2**31),
    )
    return pd.DataFrame(X.round(rng.integers(1, 4))).add_prefix("x").assign(y=y), None


def make_zero_inflated(rng: np.random.Generator) -> Table:
    row_count = rng.integers(500, 5000)
    is_zero = rng.random(row_count) < rng.uniform(0.2, 0.7)
    table = make_noise(rng, row_count, 2).assign(
        amount=np.where(is_zero, 0, rng.lognormal(9, 2, row_count).round()),
        days=np.where(is_zero, 0, rng.integers(1, 400, row_count)),
    )
    is_positive = rng.random(row_count) < np.where(is_zero, 0.005, 0.6)
    return table.assign(y=is_positive.astype(int)), None


def make_derived_columns(rng: np.random.Generator) -> Table:
    """Return a table whose label follows from a price, as do two other columns."""
    row_count = rng.integers(500, 5000)
    price = rng.integers(10, rng.integers(60, 600), row_count)
    table = make_noise(rng, row_count, 4).assign(price=price, tax=(0.2 * price).round(1))
    return table.assign(y=(price + 10 * table.x0 > np.median(price)).astype(int)), None


FAMILIES = {
    "subjects with an unnamed identifier": make_unnamed_identifier,
    "subjects that share three attributes": make_shared_attributes,
    "near-duplicates": make_near_duplicates,
    "independent rows in clusters": make_clusters,
    "independent rows with a zero-inflated amount": make_zero_inflated,
    "independent rows with derived columns": make_derived_columns,
}


def is_detection_wrong(table: pd.DataFrame, subjects: np.ndarray | None) -> bool:
    """Return whether the split misses the subjects or, if there are none, detects groups."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        table.to_csv(path, index=False)
        settings = Settings.parse(compose_config([f"data.path={path}", "data.target=y"]))
        try:
            split = split_table(load_dataset(settings.data, LabelParser()), settings)
        except InputError:
            return subjects is None
    if subjects is None:
        distinct_row_count = len(table.drop(columns="y").drop_duplicates())
        return len(np.unique(split.dataset.data.groups)) < distinct_row_count
    folds = split.to_frame().fold.fillna(-1)
    return (folds.groupby(subjects).nunique() > 1).mean() > MAX_SPLIT_SUBJECT_FRACTION


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    first_seed = parser.parse_args().first_seed
    print("| family | tables | false negatives or positives |\n| --- | --- | --- |")
    for name, make_table in FAMILIES.items():
        seeds = range(first_seed, first_seed + TABLES_PER_FAMILY)
        error_count = sum(
            is_detection_wrong(*make_table(np.random.default_rng(seed))) for seed in seeds
        )
        print(f"| {name} | {TABLES_PER_FAMILY} | {error_count} |", flush=True)


if __name__ == "__main__":
    main()
