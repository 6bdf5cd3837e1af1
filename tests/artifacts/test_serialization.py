import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.artifacts import serialization


@dataclass
class OldSchema:
    weights: dict[str, np.ndarray]


@dataclass
class NewSchema:
    doubled: np.ndarray
    later: int = 3


def test_round_trip_with_and_without_migration():
    def migrate(content, arrays):
        arrays["doubled"] = 2 * arrays[content.pop("weights")["类/a"]["array"]]
        content["doubled"] = {"array": "doubled"}

    path = Path("record.json")
    serialization.save_dataclass(OldSchema({"类/a": np.arange(3)}), path)
    assert serialization.load_dataclass(OldSchema, path).weights["类/a"].tolist() == [0, 1, 2]
    new = serialization.load_dataclass(NewSchema, path, migrate)
    assert (new.doubled.tolist(), new.later) == ([0, 2, 4], 3)


@dataclass
class Scores:
    intervals: dict[str, list[float]]


def test_nan_is_stored_as_null_and_a_bare_nan_still_loads():
    path = Path("record.json")
    serialization.save_dataclass(Scores({"mcc": [np.nan, 1.0]}), path)
    assert json.loads(path.read_text()) == {"intervals": {"mcc": [None, 1.0]}}
    np.testing.assert_equal(
        serialization.load_dataclass(Scores, path).intervals, {"mcc": [np.nan, 1.0]}
    )
    path.write_text(path.read_text().replace("null", "NaN"))
    np.testing.assert_equal(
        serialization.load_dataclass(Scores, path).intervals, {"mcc": [np.nan, 1.0]}
    )
