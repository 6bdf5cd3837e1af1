"""A stored run with the Laplace kernel, a learned metric and a threshold for recall."""

import shutil
from pathlib import Path

import pandas as pd

from pipeline import load_run
from pipeline.artifacts.layout import STAGES
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.search.trial_storage import JournalTrialStorage
from tests.support import ROOT, run_cli

FIXTURE_DIRECTORY = ROOT / "tests/format_2"


def test_model_keeps_its_predictions_and_shap_values():
    arguments = (
        f"model={FIXTURE_DIRECTORY / 'run'}",
        f"input={FIXTURE_DIRECTORY / 'table.csv'}",
        "output=out.csv",
    )
    run_cli("predict", *arguments, "explain=true")
    kept = "^(row$|prediction|score|probability_|far_from|unknown_|base|shap_)"
    expected = pd.read_csv(FIXTURE_DIRECTORY / "expected.csv").filter(regex=kept)
    actual = pd.read_csv("out.csv")[list(expected)]
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-4, atol=1e-5)


def test_run_directory_and_study_open():
    assert all(map(RunDirectory.open(FIXTURE_DIRECTORY / "run").is_finished, STAGES))
    run = load_run(FIXTURE_DIRECTORY / "run")
    assert (run.best["kernel"], run.verdict.usable, len(run.trials)) == ("laplace", True, 4)
    assert (
        len(
            JournalTrialStorage(
                Path(shutil.copy(FIXTURE_DIRECTORY / "study.log", "."))
            ).study.trials
        )
        == 4
    )
