from pathlib import Path

import pytest

from pipeline import InputError
from pipeline.artifacts.layout import Artifact
from pipeline.cli.main import dispatch
from pipeline.utils import files
from tests.support import ONE_CELL, make_classification_table, train


def test_reproduce_reports_changed_libraries_code_results_and_data(capsys):
    make_classification_table().to_csv("data.csv", index=False)
    run = train("data.csv", *ONE_CELL, until="evaluate")

    def run_reproduce(exit_code, *args):
        assert dispatch(["reproduce", f"run={run.root}", *args]) == exit_code
        return capsys.readouterr().out

    Path("data.csv").rename("moved.csv")
    with pytest.raises(InputError, match=r"data\.path=FILE"):
        run_reproduce(1)
    manifest = run.read_json(Artifact.MANIFEST)
    manifest["versions"]["numpy"] = "1.0"
    manifest["code"]["tune"] = "other"
    files.write_json(run.get_path(Artifact.MANIFEST), manifest)
    output = run_reproduce(0, "data.path=moved.csv")
    assert "numpy was 1.0" in output
    assert "The code of tune" in output
    files.write_json(
        run.get_path(Artifact.METRICS), run.read_json(Artifact.METRICS) | {"accuracy": 0.123}
    )
    assert "accuracy was 0.123" in run_reproduce(1, "data.path=moved.csv")
    make_classification_table(seed=1).to_csv("data.csv", index=False)
    assert "The data has changed" in run_reproduce(1)
