from pathlib import Path

import pytest

from pipeline import InputError
from pipeline.artifacts.run_directory import RunDirectory
from tests.support import ONE_CELL, get_logged_runs, make_classification_table, run_cli


def test_multirun_nests_and_compares_its_runs(store):
    output = run_cli("-m", "data=iris", *ONE_CELL, "tune.C=0.001,2", "until=tune", "out=sweep")
    client, (parent, *children) = get_logged_runs()
    assert [run.data.tags["mlflow.parentRunId"] for run in children] == [parent.info.run_id] * 2
    assert [run.info.run_name.split()[0] for run in children] == ["C=0.001", "C=2"]
    assert RunDirectory.open(Path("sweep/1")).read_settings().tune.C == [2]
    assert parent.data.tags["best_run"] == children[1].info.run_id
    assert parent.data.metrics["cv_score"] == children[1].data.metrics["cv_score"]
    table = Path(client.download_artifacts(parent.info.run_id, "comparison.txt", ".")).read_text()
    assert table in output
    assert parent.info.run_id in output.splitlines()[-1]


@pytest.mark.parametrize(("targets", "status"), [("a,b", "FAILED"), ("a,y", "FINISHED")])
def test_parent_run_fails_only_if_all_children_fail(targets, status, store):
    make_classification_table().to_csv("table.csv", index=False)
    with pytest.raises(InputError, match="'a'"):
        run_cli("-m", "data.path=table.csv", f"data.target={targets}", "until=split")
    assert [run.info.status for run in get_logged_runs()[1]] == [status, "FAILED", status]
