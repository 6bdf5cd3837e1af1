"""A complete run, logged to a real MLflow store."""

import html
import re
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest

from pipeline import InputError, load_model
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.run_directory import RunDirectory
from tests.support import (
    ONE_CELL,
    fetch,
    find_free_port,
    get_logged_runs,
    make_mixed_table,
    run_cli,
    start_process,
    wait_until,
)


@pytest.fixture(scope="module")
def original_project(tmp_path_factory, empty_database):
    directory = tmp_path_factory.mktemp("项目") / "my project"
    directory.mkdir()
    shutil.copy(empty_database, directory)
    make_mixed_table().assign(secret="hidden-value").to_csv(directory / "data.csv", index=False)
    overrides = (
        "data.path=data.csv",
        "data.target=y",
        "tracking.register=risk",
        "tracking.alias=live",
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        assert "models:/risk@live" in run_cli(*overrides, "experiment=quick", "out=run")
    return directory


@pytest.fixture
def project(original_project, monkeypatch):
    """A copy as the working directory, while the original_project path does not exist."""
    copy = Path(shutil.copytree(original_project, "copy")).resolve()
    hidden_path = original_project.rename(original_project.with_name("hidden_path"))
    monkeypatch.chdir(copy)
    yield copy
    hidden_path.rename(original_project)


def test_run_logs_all_results_but_no_data(project):
    client, (run,) = get_logged_runs()
    directory = RunDirectory(Path("run"))
    params, metrics, tags = run.data.params, run.data.metrics, run.data.tags
    assert (run.info.status, run.info.run_name) == ("FINISHED", "quick data.csv")
    assert metrics["test_score"] == directory.read_json(Artifact.METRICS)["balanced_accuracy"]
    assert next(iter(metrics.items())) == ("cv_score", directory.read_json(Artifact.BEST)["score"])
    assert params["best.kernel"] == directory.read_json(Artifact.BEST)["kernel"]
    assert not params.keys() & {"data.name", "model.degree", "tune.max_loss"}
    assert (params["data.target"], tags["check.overfitting"]) == ("y", "ok")
    assert "python -m pipeline data.path=data.csv" in tags["mlflow.note.content"]
    verdict = directory.read_json(Artifact.VERDICT)
    assert (tags["usable"], tags["verdict"]) == ("true", verdict["text"])
    assert verdict["sentences"][0] in html.unescape(tags["mlflow.note.content"])
    digest = run.inputs.dataset_inputs[0].dataset.digest
    assert directory.read_json(Artifact.MANIFEST)["data_sha256"].startswith(digest)
    history = client.get_metric_history(run.info.run_id, "trial_best")
    assert len(history) == len(directory.read_table(Artifact.TRIALS))
    stored = [path for path in Path("mlruns").rglob("*") if path.is_file()]
    names = {path.name for path in stored}
    assert {"index.html", "heatmap.png", "clusters.png", "trials.json", "MLmodel"} <= names
    assert not names & {"train.npz", "test.npz", "data.csv"}
    assert not any(b"hidden-value" in path.read_bytes() for path in stored)


def test_moved_project_keeps_its_runs_and_models(project, original_project):
    run_id = get_logged_runs()[1][0].info.run_id
    run_cli("until=split")
    assert not original_project.exists()
    assert "byte for byte" in run_cli("reproduce", f"run={run_id}")
    assert "within noise (paired)" in run_cli("compare", "run", run_id)
    for source in (run_id, "models:/risk@live", f"runs:/{run_id}/model"):
        assert "folds: 3" in run_cli(f"from={source}", "--cfg", "job")
    expected = load_model("run").predict(make_mixed_table())
    for uri in ("models:/risk@live", f"runs:/{run_id}/model"):
        assert load_model(uri).predict(make_mixed_table()).equals(expected)


def test_publish_registers_a_logged_run_without_duplicating_it(project):
    client, (run,) = get_logged_runs()
    assert "already" in run_cli("publish", "run=run")
    assert "models:/credit@new" in run_cli("publish", "run=run", "register=credit", "alias=new")
    assert "models:/risk@old" in run_cli("publish", f"run={run.info.run_id}", "alias=old")
    with pytest.raises(InputError, match="latest"):
        run_cli("publish", "run=run", "alias=latest")
    assert len(get_logged_runs()[1]) == 1
    versions = client.search_model_versions()
    assert sorted(version.name for version in versions) == ["credit", "risk"]


def test_unusable_model_is_tagged_and_gets_no_alias(project):
    noise = make_mixed_table().assign(y=np.random.default_rng(0).choice(["a", "b"], 240))
    noise.to_csv("noise.csv", index=False)
    overrides = (
        "data.path=noise.csv",
        "data.target=y",
        "tracking.register=risk",
        "tracking.alias=live",
    )
    output = run_cli(*overrides, *ONE_CELL, "until=evaluate", "out=noise")
    verdict = RunDirectory(Path("noise")).read_json(Artifact.VERDICT)
    client, (_, run) = get_logged_runs()
    assert all(sentence in output for sentence in verdict["sentences"])
    assert "alias 'live' was not set" in output
    assert (run.data.tags["usable"], run.data.tags["verdict"]) == ("false", verdict["text"])
    assert "was not set" in run_cli("publish", "run=noise")
    for name in ("noise", run.info.run_id):
        with pytest.raises(InputError, match="alias=live"):
            run_cli("publish", f"run={name}", "alias=live")
    assert client.get_registered_model("risk").aliases == {"live": 1}


def test_monitoring_run_is_nested_under_the_training_run(project):
    make_mixed_table().to_csv("later.csv", index=False)
    for model in ("run", "models:/risk@live"):
        run_cli("monitor", f"model={model}", "input=later.csv", "out=later")
    client, (training, *monitors) = get_logged_runs()
    assert [run.data.tags["mlflow.parentRunId"] for run in monitors] == [training.info.run_id] * 2
    assert monitors[0].data.metrics == monitors[1].data.metrics
    assert monitors[0].data.metrics["balanced_accuracy"] > 0.8
    files = client.list_artifacts(monitors[0].info.run_id)
    assert sorted(file.path for file in files) == ["index.html", "monitor.json"]


def assert_saved_view_keeps_score_columns(page, url):
    score_header = page.get_by_role("columnheader", name="cv_score").first
    page.set_default_timeout(120_000)
    page.goto(url)
    score_header.wait_for()
    page.get_by_text("Override saved view").click()
    page.wait_for_url(lambda current: "viewStateShareKey" not in current)
    page.reload()
    score_header.wait_for()
    page.get_by_text("quick data.csv").first.click()
    score_header.wait_for(state="detached")
    page.go_back()
    score_header.wait_for()


def test_ui_listens_only_on_loopback_and_keeps_score_columns(project, page):
    port = find_free_port()
    with start_process("pipeline", "ui", f"port={port}") as ui:
        wait_until(lambda: fetch(port, "/health"))
        run_id = get_logged_runs()[1][0].info.run_id
        assert fetch(port, f"/get-artifact?path=heatmap.png&run_uuid={run_id}")[1:4] == b"PNG"
        assert f"{port}/#/experiments/1/runs" in ui.log.read_text()
        assert_saved_view_keeps_score_columns(page, re.search(r"http://\S+", ui.log.read_text())[0])
        processes = [ui, *ui.children(recursive=True)]
        sockets = [connection for process in processes for connection in process.net_connections()]
        assert {connection.laddr.ip for connection in sockets if connection.status == "LISTEN"} == {
            "127.0.0.1"
        }
        ui.terminate()
        assert ui.wait() == 0
        assert not psutil.wait_procs(processes, timeout=60)[1]
