"""A finished run survives any later run in the same directory."""

import shutil
import signal
from pathlib import Path

import pytest

from pipeline import InputError, load_model
from pipeline.artifacts import replacement
from pipeline.artifacts.layout import STAGES_WITH_REPORT, Artifact
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.runner.output_directory import lock_output_directory
from pipeline.runner.request import resolve_settings
from pipeline.runner.run import compute_stages, get_stages_until
from pipeline.stages import explain, tune
from pipeline.utils import files
from pipeline.utils.errors import StepSkippedWarning
from pipeline.utils.progress import SILENT
from tests.support import ONE_CELL, read_directory_bytes, run_cli, start_process, train, wait_until


@pytest.fixture(scope="module")
def original_run(tmp_path_factory):
    return train(None, *ONE_CELL, until="evaluate", folder=tmp_path_factory.mktemp("existing"))


@pytest.fixture
def existing_run(original_run):
    return RunDirectory(Path(shutil.copytree(original_run.root, "existing")))


def run_again(run, *overrides, stages=STAGES_WITH_REPORT[:-1]):
    with lock_output_directory(str(run.root), stages):
        compute_stages(resolve_settings(["data=iris", *ONE_CELL, *overrides]), run, SILENT, stages)


def make_failing_stage(error):
    def raise_error(*_):
        raise error

    return raise_error


@pytest.mark.parametrize("error", [InputError, KeyboardInterrupt])
def test_failed_rerun_leaves_existing_run_unchanged(existing_run, original_run, error, monkeypatch):
    monkeypatch.setattr(tune, "run", make_failing_stage(error))
    with pytest.raises(error):
        run_again(existing_run)
    assert read_directory_bytes(existing_run.root) == read_directory_bytes(original_run.root)


def test_killed_rerun_leaves_existing_run_unchanged_and_directory_reusable(
    existing_run, original_run, store
):
    with start_process("pipeline", "data=digits", "out=existing") as process:
        wait_until(existing_run.get_path(f"{replacement.NEXT}/split").exists)
        process.send_signal(signal.SIGKILL)
    visible = {
        name: data
        for name, data in read_directory_bytes(existing_run.root).items()
        if name[0] != "."
    }
    assert visible == read_directory_bytes(original_run.root)
    run_again(existing_run)
    assert existing_run.read_json(Artifact.SUMMARY)["rows"] == 150
    assert not list(existing_run.root.glob(".*"))


def test_rerun_interrupted_after_final_fit_keeps_both_models(
    existing_run, original_run, monkeypatch
):
    monkeypatch.setattr(explain, "run", make_failing_stage(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        run_again(existing_run)
    assert read_directory_bytes(existing_run.root) == read_directory_bytes(original_run.root)
    (saved_run,) = Path("outputs").iterdir()
    assert "setosa" in load_model(saved_run).model.schema.classes


def test_failure_in_optional_stage_is_recorded_and_skipped(monkeypatch):
    monkeypatch.setattr(explain, "run", make_failing_stage(ZeroDivisionError))
    run = RunDirectory(Path("run"))
    with pytest.warns(StepSkippedWarning):
        run_again(run, stages=STAGES_WITH_REPORT)
    assert list(run.read_failures("explain")) == ["the explain stage"]
    assert "ZeroDivisionError" in run.get_path(Artifact.REPORT).read_text("utf-8")


def test_run_without_evaluate_does_not_replace_a_model(existing_run, original_run):
    with pytest.raises(InputError, match="until=split"):
        run_cli("out=existing", "until=split")
    assert read_directory_bytes(existing_run.root) == read_directory_bytes(original_run.root)


def test_rerun_deletes_previous_outputs_but_not_user_files():
    run = train(None, *ONE_CELL)
    files.write_text(run.get_path("tune/notes.txt"), "mine")
    run_again(run, stages=get_stages_until("split"))
    assert [path.name for path in run.get_path("tune").iterdir()] == ["notes.txt"]
    assert run.read_settings().data.name == "iris"


@pytest.mark.parametrize("name", ["mine/report/thesis.txt", "existing/explain/shap.csv"])
def test_user_file_in_stage_directory_raises_before_computing(existing_run, name):
    files.write_text(Path(name), "years of work")
    with (
        pytest.raises(InputError, match=Path(name).parent.name),
        lock_output_directory(Path(name).parts[0]),
    ):
        pass


def test_output_directory_is_locked():
    with (
        lock_output_directory("run"),
        pytest.raises(InputError, match="Another run"),
        lock_output_directory("run"),
    ):
        pass
