"""Tables with dependent rows, and helpers that split them."""

import numpy as np

from pipeline.config.compose import compose_config
from pipeline.config.schema import Settings
from pipeline.data.dataset import load_dataset
from pipeline.stages.split import split_table
from pipeline.tasks.classification.labels import LabelParser
from tests.support import make_frame

DEFAULTS = Settings.parse(compose_config(["data.path=table.csv", "data.target=y"]))


def split_frame(table, test=None, seed=0, by=(), data=None, **split_settings):
    """Split a DataFrame. `data` and the keywords override the data and split settings."""
    table.to_csv("table.csv", index=False)
    data = dict(data or {})
    if test is not None:
        test.to_csv("test.csv", index=False)
        data["test_path"] = "test.csv"
    changes = {
        "seed": seed,
        "data": DEFAULTS.data.model_copy(update=data),
        "split": DEFAULTS.split.model_copy(update=split_settings),
    }
    settings = DEFAULTS.model_copy(update=changes)
    return split_table(load_dataset(settings.data, LabelParser(), by), settings)


def compute_split_group_fraction(split, groups):
    """Return the fraction of the groups whose rows are in several folds or subsets."""
    return (split.to_frame().fold.fillna(-1).groupby(np.asarray(groups)).nunique() > 1).mean()


def has_independent_rows(split):
    data = split.dataset.data
    return data.time is None and len(set(data.groups)) == len(data)


def make_noise_table(row_count=200, column_count=5, class_count=2, seed=0):
    rng = np.random.default_rng(seed)
    return make_frame(
        rng.normal(size=(row_count, column_count)), rng.integers(class_count, size=row_count)
    )


def make_grouped_table(
    group_count=60, group_size=4, jitter=0.02, column_count=8, class_count=2, signal=0.0, seed=0
):
    """Return shuffled rows, several per group, and each row's group."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(class_count, size=group_count)
    centers = rng.normal(size=(group_count, column_count))
    centers[:, 0] += signal * labels
    groups = rng.permutation(np.repeat(np.arange(group_count), group_size))
    X = centers[groups] + rng.normal(0, jitter, (len(groups), column_count))
    return make_frame(X, labels[groups]), groups


def make_random_walk_table(
    row_count=600,
    run_length=40,
    column_count=5,
    class_count=2,
    ar_coefficient=1.0,
    signal=0.0,
    seed=0,
):
    """Return autoregressive features, with labels that form runs of mean length `run_length`."""
    rng = np.random.default_rng(seed)
    changes = np.cumsum(rng.random(row_count) < 1 / run_length)
    labels = changes % class_count
    X = rng.normal(size=(row_count, column_count))
    for row in range(1, row_count):
        X[row] += ar_coefficient * X[row - 1]
    X[:, 0] += signal * labels
    return make_frame(X, labels)
