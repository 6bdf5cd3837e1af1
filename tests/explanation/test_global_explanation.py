"""The selection of explained rows, and the feature importance."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pipeline.artifacts.layout import Artifact
from pipeline.explanation.global_explanation import count_affordable_rows, select_explained_rows
from tests.support import ONE_CELL, train


@pytest.mark.parametrize("class_count", [2, 5])
def test_stratified_sample_is_representative_and_within_budget(class_count):
    y = np.arange(6000) % class_count
    support = np.arange(600)
    rows = select_explained_rows(
        y, class_count, support, max_support_count=200, max_count=600, seed=0
    )
    assert len(rows.indices) <= 600
    assert rows.is_support_vector.sum() == 200
    assert np.isin(rows.indices[rows.is_support_vector], support).all()
    assert np.isin(rows.indices[rows.is_in_sample], support).mean() == pytest.approx(0.1, abs=0.04)
    classes = np.unique(rows.classes[rows.is_in_sample])
    assert classes.tolist() == ([1] if class_count == 2 else list(range(class_count)))


def test_row_in_both_samples_is_explained_once():
    rows = select_explained_rows(np.arange(50) % 2, 2, np.arange(40), 200, max_count=200, seed=0)
    assert rows.indices.tolist() == list(range(50))
    assert rows.is_in_sample.all()


@pytest.mark.parametrize(
    ("work_per_row", "column_count", "expected"),
    [(1e4, 10, 600), (2e7, 10, 200), (3e8, 50, 50), (6e9, 1000, 6), (1e4, 50_000, 100)],
)
def test_row_count_decreases_with_work_per_row(work_per_row, column_count, expected):
    schema = SimpleNamespace(classes="ab", column_types=range(column_count))
    explainer = SimpleNamespace(work_per_row=work_per_row, model=SimpleNamespace(schema=schema))
    assert count_affordable_rows(explainer, requested_count=200, effort=1) == expected


def test_column_importance_sums_token_values_within_each_row():
    rng = np.random.default_rng(0)
    tokens = [
        stem + suffix for stem in ("al", "be", "co", "du") for suffix in ("ran", "mit", "lop")
    ]
    x = rng.normal(size=100)
    notes = [" ".join(rng.choice(tokens, 6)) for _ in x]
    table = pd.DataFrame({"x": x, "note": notes, "y": x + rng.normal(size=len(x)) > 0})
    run = train(table, *ONE_CELL, "data.kinds={note: text}", until="explain")

    by_column = run.read_table(Artifact.IMPORTANCE).groupby("column")
    token_totals = by_column.importance.sum()
    column_importance = by_column.column_importance.first()
    assert column_importance["x"] == pytest.approx(token_totals["x"])
    assert column_importance["note"] < 0.8 * token_totals["note"]
