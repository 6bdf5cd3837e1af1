"""Opening stored models."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import InputError, load_model
from pipeline.artifacts.layout import FORMAT_VERSION, STAGES, Artifact
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.cli.predict import run_predict_command
from pipeline.search.trial_storage import JournalTrialStorage

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "format_1"


def test_opening_a_model_runs_no_code():
    class Payload:
        def __reduce__(self):
            return Path.touch, (Path("ran").resolve(),)

    shutil.copytree((FIXTURE_DIRECTORY / "run" / Artifact.MODEL).parent, "model")
    arrays = dict(np.load("model/model.npz")) | {"background": np.array([Payload()])}
    np.savez("model/model.npz", **arrays)
    with pytest.raises(InputError, match="damaged"):
        load_model("model")
    assert not Path("ran").exists()


def test_a_model_of_format_1_keeps_its_labels_and_probabilities():
    arguments = [
        f"model={FIXTURE_DIRECTORY / 'run'}",
        f"input={FIXTURE_DIRECTORY / 'table.csv'}",
        "output=out.csv",
    ]
    run_predict_command([*arguments, "explain=true"])
    actual = pd.read_csv("out.csv")
    kept = "^(row$|id|prediction|probability_|far_from)"
    expected = pd.read_csv(FIXTURE_DIRECTORY / "expected.csv").filter(regex=kept)
    pd.testing.assert_frame_equal(actual[list(expected)], expected, rtol=1e-6, atol=1e-6)
    scores = [row[f"score_{row.prediction}"] for _, row in actual.iterrows()]
    sums = actual.base + actual.filter(like="shap_").sum(axis=1)
    assert sums.tolist() == pytest.approx(scores, abs=1e-4)
    assert load_model(FIXTURE_DIRECTORY / "run").model.schema.parser_version == 1


def test_format_1_run_directory_and_study_open():
    stored = RunDirectory.open(FIXTURE_DIRECTORY / "run")
    assert all(map(stored.is_finished, STAGES))
    assert stored.read_settings().data.target == "y"
    assert (
        len(
            JournalTrialStorage(
                Path(shutil.copy(FIXTURE_DIRECTORY / "study.log", "."))
            ).study.trials
        )
        == 2
    )


@pytest.mark.parametrize("file", [Artifact.MANIFEST, Artifact.MODEL])
def test_a_newer_format_is_refused(file):
    newer = RunDirectory(Path(shutil.copytree(FIXTURE_DIRECTORY / "run", "newer")))
    newer.get_path(file).write_text(
        json.dumps(newer.read_json(file) | {"format": FORMAT_VERSION + 1})
    )
    with pytest.raises(InputError, match=rf"format {FORMAT_VERSION + 1}.*Upgrade"):
        load_model("newer")
