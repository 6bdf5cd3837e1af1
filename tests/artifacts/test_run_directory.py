import shutil
from pathlib import Path

import pytest

from pipeline import InputError
from pipeline.artifacts.layout import FORMAT_VERSION, Artifact
from pipeline.artifacts.records.evaluate import MetricValues
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.artifacts.verdict import Verdict
from pipeline.config.schema import Settings
from pipeline.utils import files
from tests.support import ROOT


@pytest.fixture
def run():
    return RunDirectory.open(Path(shutil.copytree(ROOT / "tests/format_1/run", "run")))


def test_newer_settings_get_their_defaults(run):
    stored = files.read_yaml(run.get_path(Artifact.PARAMS))
    del stored["explain"]
    files.write_text(run.get_path(Artifact.PARAMS), files.format_yaml(stored))
    assert run.read_settings().explain == Settings().explain
    assert run.read_settings().data.separator is None
    assert run.read_settings().data.target == "y"


def test_a_run_without_a_loss_setting_keeps_the_hinge(run):
    assert run.read_settings().model.loss == "hinge"


def test_format_1_fingerprint_is_stable(run):
    assert run.compute_fingerprint() == "40f2e3529af70625"


def test_a_later_format_is_rejected(run):
    files.write_json(
        run.get_path(Artifact.MANIFEST),
        run.read_json(Artifact.MANIFEST) | {"format": FORMAT_VERSION + 1},
    )
    with pytest.raises(InputError, match="Upgrade"):
        RunDirectory.open(run.root)


@pytest.mark.parametrize("name", ["params.yaml", "tune/.files.json"])
@pytest.mark.parametrize("content", [b"", b"{[", b"[1]", b"\xff\xfe\x00", b'{"../mine": ""}'])
def test_a_corrupt_file_is_named_in_the_error(run, name, content):
    run.get_path(name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        run.read_settings()
        run.compute_fingerprint()


def test_find_owner_matches_only_artifacts(run):
    assert RunDirectory.find_owner(run.get_path(Artifact.PREDICTIONS)) == run.root.resolve()
    assert RunDirectory.find_owner(run.get_path("evaluate/mine.csv")) is None


def test_a_verdict_is_derived_for_format_1(run):
    verdict = Verdict.from_run(run)
    assert verdict.usable
    assert f"{run.load(MetricValues).root['balanced_accuracy']:.3f}" in verdict.headline
