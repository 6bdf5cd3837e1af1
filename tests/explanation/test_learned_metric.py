"""Feature selection and metric learning on wide tables."""

import numpy as np

from pipeline import load_model
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import LearnedColumns
from tests.support import ONE_CELL, make_frame, train

INFORMATIVE_COLUMNS = ["x0", "x1", "x2", "x3", "x4"]


def make_wide_table(effect_size, column_count=2000):
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, column_count)).round(3)
    X[:, :5] += effect_size * y[:, None]
    return make_frame(X, y)


def test_feature_selection_on_noise_scores_at_chance_level():
    overrides = ["scale.select=5", "split.test_size=0", "split.folds=3"]
    run = train(make_wide_table(0), *ONE_CELL, *overrides, until="evaluate")
    assert run.read_json(Artifact.METRICS)["balanced_accuracy"] < 0.65
    assert not run.read_json(Artifact.VERDICT)["usable"]


def test_informative_columns_are_selected_and_suffice_for_prediction():
    table = make_wide_table(2.5, column_count=300)
    run = train(table, *ONE_CELL, "scale.select=5", until="evaluate")
    selected = run.read_table(Artifact.SELECTED_COLUMNS).query("in_model").column
    assert sorted(selected) == INFORMATIVE_COLUMNS
    assert (
        load_model(run.root).predict(table[INFORMATIVE_COLUMNS]).prediction == table.y
    ).mean() > 0.95


def test_informative_columns_dominate_learned_distance():
    table = make_wide_table(2.5, column_count=10)
    run = train(table, *ONE_CELL, "scale.method=weighted", until="evaluate")
    fractions = {
        column.column: column.distance_fraction for column in run.load(LearnedColumns).root
    }
    assert sum(fractions[name] for name in INFORMATIVE_COLUMNS) > 0.7
