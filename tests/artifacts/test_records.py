import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from pipeline import InputError
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records import evaluate, explain
from pipeline.artifacts.records import run as run_records
from pipeline.artifacts.records.base import FileRecord
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.artifacts.verdict import Verdict
from tests.support import ROOT

RECORD_TYPES = [
    record_type
    for module in (run_records, evaluate, explain)
    for record_type in vars(module).values()
    if isinstance(record_type, type)
    and issubclass(record_type, FileRecord)
    and record_type is not FileRecord
]


def load_stored_records(format_version, record_types=RECORD_TYPES):
    run = RunDirectory.open(ROOT / f"tests/format_{format_version}/run")
    return run, [record for record in map(run.load_optional, record_types) if record]


def assert_contains(actual, expected):
    """Assert equality, except that `actual` may have the additional keys of a later format."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert actual == expected


def test_records_write_the_keys_and_values_of_format_2():
    run, records = load_stored_records(2)
    writer = StageWriter(Path("copy"))
    assert len(records) >= 16
    for record in records:
        writer.save(record)
        written = json.loads(writer.get_path(record.artifact).read_bytes())
        assert_contains(written, run.read_json(record.artifact))


def test_a_format_2_verdict_has_no_caveats():
    run, (verdict,) = load_stored_records(2, [Verdict])
    assert verdict.model_dump() == run.read_json(Artifact.VERDICT) | {"caveats": []}


def test_fields_missing_in_format_1_get_defaults():
    run, records = load_stored_records(1, set(RECORD_TYPES) - {explain.TopFeatures})
    assert len(records) >= 13
    assert not run.load(evaluate.FitSummary).is_refit
    assert list(run.load(run_records.TuningResult).fold_scores) == ["fold_0", "fold_1"]


def test_numpy_values_are_accepted_and_null_loads_as_nan():
    run = RunDirectory(Path("run"))
    writer = StageWriter(run.root)
    writer.save(evaluate.MetricValues({"mcc": np.nan, "f1": np.float64(1), "support_vectors": 7}))
    writer.save(evaluate.ConfusionMatrix(classes=["a", "b"], counts=np.eye(2, dtype=int)))
    writer.save(evaluate.MulticlassDifference(is_binary=np.True_))
    stored = run.read_json(Artifact.METRICS)
    assert json.dumps(stored) == '{"mcc": null, "f1": 1.0, "support_vectors": 7}'
    assert math.isnan(run.load(evaluate.MetricValues).root["mcc"])
    assert run.load(evaluate.ConfusionMatrix).counts == [[1, 0], [0, 1]]


@pytest.mark.parametrize("content", ["{}", "[]", '{"rows": "many"}', "{"])
def test_an_invalid_record_raises_an_error_that_names_the_file(content):
    run = RunDirectory(Path(shutil.copytree(ROOT / "tests/format_2/run", "run")))
    run.get_path(Artifact.FIT).write_text(content)
    with pytest.raises(InputError, match=Artifact.FIT):
        run.load(evaluate.FitSummary)
