import json
import shutil
from dataclasses import is_dataclass
from pathlib import Path
from typing import get_args, get_type_hints

import numpy as np
import pandas as pd
import pytest

from pipeline import load_model
from pipeline.model.model import Model

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "format_1"


def test_format_1_weighted_scaler_keeps_its_predictions():
    """The stored model, restated as one that standardised and then multiplied by weights."""
    directory = Path(shutil.copytree(FIXTURE_DIRECTORY / "run/evaluate/model", "model"))
    model = json.loads((directory / "model.json").read_bytes())
    assert model["scaler"] == "standard"
    (directory / "model.json").write_text(json.dumps(model | {"scaler": "weighted"}))
    arrays = dict(np.load(directory / "model.npz"))
    deviation = arrays["preprocessor.statistics.deviation"]
    weights = np.linspace(2, 3, len(deviation))
    arrays["preprocessor.statistics.weights"] = weights
    arrays["preprocessor.statistics.deviation"] = deviation * weights
    np.savez(directory / "model.npz", **arrays)

    table = pd.read_csv(FIXTURE_DIRECTORY / "table.csv", dtype=str)
    expected = pd.read_csv(FIXTURE_DIRECTORY / "expected.csv").filter(like="probability_")
    migrated = load_model(directory)
    assert migrated.predict(table)[list(expected)].to_numpy() == pytest.approx(expected.to_numpy())
    statistics = migrated.model.preprocessor.statistics
    edge = arrays["preprocessor.statistics.high"] + 3 * deviation * weights
    assert statistics.is_out_of_range(np.array([edge - 1e-6, edge + 1e-6])).tolist() == [
        False,
        True,
    ]


def list_field_paths(record_type, prefix=""):
    """Return the dotted path of every stored field below a dataclass."""
    paths = []
    for name, hint in get_type_hints(record_type).items():
        nested = [part for part in (hint, *get_args(hint)) if is_dataclass(part)]
        paths += list_field_paths(nested[0], f"{prefix}{name}.") if nested else [prefix + name]
    return paths


def test_stored_fields_are_unchanged():
    """Renaming or removing one of these fields needs a new format and a migration."""
    expected = Path(__file__).with_name("stored_fields.txt").read_text().split()
    assert set(expected) <= set(list_field_paths(Model))
