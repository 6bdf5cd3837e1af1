"""The prediction table."""

from pathlib import Path

import pandas as pd
import pytest

from pipeline import load_model
from pipeline.io.raw_table import RawTable
from pipeline.model import prediction

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "format_1"


@pytest.fixture(scope="module")
def model():
    return load_model(FIXTURE_DIRECTORY / "run").model


@pytest.fixture
def table():
    return pd.read_csv(FIXTURE_DIRECTORY / "table.csv", dtype={"code": str})


def test_the_declared_columns_are_those_of_the_table(model, table):
    batch = prediction.predict_batch(model, RawTable.from_frame(table))
    assert list(batch.table.drop(columns="id")) == list(prediction.get_output_types(model))
    outputs = prediction.build_prediction_table(model, model.decision_function(batch.features))
    assert outputs.equals(batch.table.iloc[:, 2:-2])


def test_long_nullable_identifier_is_not_rounded(model, table):
    table = table[:2].assign(id=pd.array([1234567890123456789, None], "Int64"))
    assert (
        prediction.predict_batch(model, RawTable.from_frame(table)).table.id[0]
        == 1234567890123456789
    )


def test_unknown_value_is_counted_once(model, table):
    table = table.dropna()[:3].assign(code=["01", "B7", "02"], 年龄=["40", "tbd", "tbd"])
    batch = prediction.predict_batch(model, RawTable.from_frame(table))
    assert batch.table.unknown_values.tolist() == [0, 2, 1]
    assert batch.unknown_counts == {"年龄": 2, "code": 1}


def test_batched_predictions_equal_unbatched_ones(model, table, monkeypatch):
    raw = RawTable.from_frame(table)
    monkeypatch.setattr(prediction, "_MAX_BATCH_ROWS", 7)
    batches = [batch.table for batch in prediction.iter_predictions(model, raw)]
    whole = prediction.predict_batch(model, raw).table
    pd.testing.assert_frame_equal(pd.concat(batches, ignore_index=True), whole)
