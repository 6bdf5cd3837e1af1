import errno
from pathlib import Path

import pytest

from pipeline import InputError
from pipeline.artifacts.atomic_write import write_stage
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.utils.errors import StepSkippedWarning
from tests.support import ROOT

RUN = RunDirectory(Path("run"))


@pytest.mark.parametrize("error", [InputError("few rows"), ConnectionError("few rows")])
def test_a_failed_optional_step_is_recorded_with_its_traceback(error):
    with pytest.warns(StepSkippedWarning), write_stage(RUN, "evaluate") as writer:
        with writer.run_optional_step("a step"):
            raise error
        writer.write(Artifact.METRICS, {})
    assert RUN.is_finished("evaluate")
    assert RUN.read_failures("evaluate")["a step"].endswith("few rows")
    traceback = RUN.get_path("evaluate/tracebacks.txt").read_text()
    assert 'File "tests/artifacts/test_stage_writer.py"' in traceback
    assert str(ROOT) not in traceback


def test_an_unexpected_skipped_step_is_an_error_under_pytest():
    with (
        pytest.raises(StepSkippedWarning),
        write_stage(RUN, "tune") as writer,
        writer.run_optional_step("it"),
    ):
        raise KeyError


def test_a_full_disk_is_fatal_in_an_optional_step():
    with pytest.raises(OSError), write_stage(RUN, "tune") as writer, writer.run_optional_step("it"):
        raise OSError(errno.ENOSPC, "full")
    assert not list(RUN.root.iterdir())


def test_the_model_is_committed_before_an_optional_step():
    with write_stage(RUN, "evaluate") as writer:
        writer.write(Artifact.MODEL, "first")
        with writer.run_optional_step("a step"):
            assert (RUN.read_json(Artifact.MODEL), RUN.is_finished("evaluate")) == ("first", False)
        writer.write(Artifact.MODEL, "second")
    assert (RUN.read_json(Artifact.MODEL), RUN.is_finished("evaluate")) == ("second", True)
