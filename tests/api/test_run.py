"""`pipeline.run`, and the `Run` that it returns."""

import html
import shutil
import sys
from pathlib import Path

import pytest

import pipeline
from pipeline.artifacts.run_directory import RunDirectory
from tests.support import ONE_CELL, get_logged_runs, make_mixed_table, run_cli, run_process, train

FORMAT_1_RUN = Path(__file__).parents[1] / "format_1" / "run"
CALLER_SCRIPT = f"""
import logging, os, random, threading, warnings
import matplotlib, mlflow, numpy, pandas, threadpoolctl
import pipeline

def get_global_state():
    root = logging.getLogger()
    return [
        (root.level, list(root.handlers), root.manager.disable),
        (list(warnings.filters), warnings.showwarning),
        (random.getstate(), numpy.random.get_state()[1].tolist()),
        (matplotlib.get_backend(), dict(matplotlib.rcParams)),
        threading.enumerate(),
        {{pool["num_threads"] for pool in threadpoolctl.threadpool_info()}},
        (dict(os.environ), os.getcwd()),
        (mlflow.get_tracking_uri(), mlflow.active_run().info.run_id),
    ]

matplotlib.use("svg")
logging.basicConfig(level=logging.WARNING)
mlflow.set_tracking_uri("sqlite:///mlflow.db")
frame = pandas.read_pickle("frame.pickle")
with mlflow.start_run() as active_run:
    before = get_global_state()
    run = pipeline.run(frame, "y", "until=evaluate", "out=我的 run", *{ONE_CELL!r})
    for expected, actual in zip(before, get_global_state()):
        assert expected == actual, (expected, actual)
    assert not mlflow.get_run(active_run.info.run_id).data.params
print("tested", run.metrics["accuracy"], len(run.model.predict(frame)))
"""


def test_dataframe_run_matches_command_and_preserves_global_state(store):
    frame = make_mixed_table()
    frame.set_axis(frame.index + 500).astype({"code": "category"}).to_pickle("frame.pickle")
    output = run_process(sys.executable, "-c", CALLER_SCRIPT)
    from_frame = RunDirectory(Path("我的 run"))
    frame.to_parquet("table.parquet")
    from_file = train(Path("table.parquet"), *ONE_CELL, until="evaluate")
    for stage in ("scale", "tune", "evaluate"):
        assert from_frame.read_file_hashes(stage) == from_file.read_file_hashes(stage)
    assert "split     240 rows" in output
    assert f"tested {from_file.read_json('evaluate/metrics.json')['accuracy']} 240" in output
    assert [run.info.status for run in get_logged_runs()[1]] == ["FINISHED"]
    shutil.move(from_frame.root, "moved")
    assert "byte for byte" in run_cli("reproduce", "run=moved")


def test_invalid_arguments_raise_and_leave_no_directory():
    with pytest.raises(pipeline.InputError, match=r"'tune\.metric'"):
        pipeline.run(make_mixed_table(), "y", "tune.metrik=accuracy")
    with pytest.raises(pipeline.InputError, match=r"^target "):
        pipeline.run(make_mixed_table(), make_mixed_table().y)
    with pytest.raises(pipeline.InputError, match=r"^Expected a pandas"):
        pipeline.run(object(), "y")
    Path("taken").touch()
    with pytest.raises(pipeline.InputError, match="out="):
        pipeline.run(make_mixed_table(), "y", "out=taken")
    assert not list(Path("outputs").iterdir())


def test_stored_run_loads_and_renders_its_report():
    run = pipeline.load_run(shutil.copytree(FORMAT_1_RUN, "run"))
    assert run.best["score"] in run.trials.score.tolist()
    assert run.verdict.usable
    assert run.model.model.format == 1
    (run.folder / "report").mkdir(exist_ok=True)
    (run.folder / "report/index.html").write_text('<p class="a">甲 &amp;</p>', "utf-8")
    assert html.escape('<p class="a">甲 &amp;</p>') in run._repr_html_()
    with pytest.raises(pipeline.InputError, match="manifest"):
        pipeline.load_run(".")
