"""Inference data may differ from the training data in date range, time zone and boolean format."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import InputError, load_model
from pipeline.cli.main import dispatch
from tests.support import ONE_CELL, make_classification_table, train

ROW_COUNT = 160


def train_model(table, *overrides):
    return load_model(train(table, *ONE_CELL, *overrides, until="evaluate").root)


def make_timestamps(start, day_count):
    hours = np.random.default_rng(0).integers(0, 24 * day_count, ROW_COUNT)
    return pd.Series(pd.Timestamp(start) + pd.to_timedelta(hours, "h"))


def format_booleans(values, formats):
    return np.array(formats)[np.asarray(values, int)]


@pytest.mark.parametrize("scaler", ["standard", "minmax", "weighted"])
def test_irrelevant_date_after_the_training_range_does_not_reduce_accuracy(scaler):
    table = make_classification_table(ROW_COUNT, class_sep=2).assign(
        date=make_timestamps("2024-01-01", 60).dt.date
    )
    model = train_model(table, f"scale.method={scaler}")
    for start in ("2024-07-01", "2031-10-01"):
        result = model.predict(table.assign(date=make_timestamps(start, 60).dt.date))
        assert (result.prediction == table.y).mean() > 0.85
        assert result.far_from_training.equals(model.predict(table).far_from_training)


@pytest.mark.parametrize("has_time_zone", [True, False])
def test_time_zone_must_be_present_exactly_if_it_was_in_training(has_time_zone):
    naive = make_timestamps("2024-01-01", 60)
    aware = naive.dt.tz_localize("+08:00")
    matching, mismatched = (aware, naive) if has_time_zone else (naive, aware)
    table = make_classification_table(ROW_COUNT).assign(timestamp=matching)
    model = train_model(table, "data.kinds={timestamp: date}")
    expected = model.predict(table)

    equivalent = aware.dt.tz_convert("UTC") if has_time_zone else naive
    for timestamps in (equivalent, equivalent.astype(str)):
        pd.testing.assert_frame_equal(model.predict(table.assign(timestamp=timestamps)), expected)
    for timestamps in (mismatched, mismatched.astype(str)):
        with pytest.raises(InputError, match="'timestamp'"):
            model.predict(table.assign(timestamp=timestamps))


@pytest.mark.parametrize("training_format", [(False, True), (0, 1), ("no", "yes")])
def test_boolean_format_changes_neither_predictions_nor_monitored_metrics(training_format):
    table = make_classification_table(ROW_COUNT)
    is_member = table.x0 > 0

    def format_table(formats):
        return table.assign(
            member=format_booleans(is_member, formats), y=format_booleans(table.y, formats)
        )

    run = train(format_table(training_format), *ONE_CELL, until="evaluate")
    model = load_model(run.root)
    expected = model.predict(format_table(training_format))
    for formats in [(False, True), (0, 1), (0.0, 1.0), ("FALSE", "TRUE"), ("no", "yes")]:
        pd.testing.assert_frame_equal(model.predict(format_table(formats)), expected)

    results = []
    for formats in [(False, True), (0, 1)]:
        format_table(formats).to_csv("new.csv", index=False)
        assert dispatch(["monitor", f"model={run.root}", "input=new.csv", "out=monitoring"]) == 0
        results.append(json.loads(Path("monitoring/monitor.json").read_text("utf-8")))
    assert results[0]["metrics"]
    assert results[0] == results[1]
