"""A stored run of each task: with a monotone constraint, with intervals, and without labels."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from pipeline import load_run
from pipeline.artifacts.layout import STAGES
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.search.trial_storage import JournalTrialStorage
from tests.support import ROOT, run_cli

FIXTURE_DIRECTORY = ROOT / "tests/format_3"
TASKS = ["classification", "regression", "anomaly"]
TRIAL_COUNT = 4


@pytest.mark.parametrize("task", TASKS)
def test_model_keeps_its_predictions_and_shap_values(task):
    arguments = f"model={FIXTURE_DIRECTORY / task}", f"input={FIXTURE_DIRECTORY / 'new.csv'}"
    run_cli("predict", *arguments, "output=out.csv", "explain=true")
    expected = pd.read_csv(FIXTURE_DIRECTORY / f"{task}.csv").filter(regex="^(?!reason)")
    actual = pd.read_csv("out.csv")[list(expected)]
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_run_directory_opens(task):
    assert all(map(RunDirectory.open(FIXTURE_DIRECTORY / task).is_finished, STAGES))
    assert len(load_run(FIXTURE_DIRECTORY / task).trials) == TRIAL_COUNT


def test_study_opens():
    path = Path(shutil.copy(FIXTURE_DIRECTORY / "study.log", "."))
    assert len(JournalTrialStorage(path).study.trials) == TRIAL_COUNT
