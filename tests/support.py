"""Helpers that run the product: in this process, with or without MLflow, or as a subprocess."""

import io
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd
import psutil
from sklearn.datasets import make_classification

from pipeline.artifacts.layout import STAGES_WITH_REPORT
from pipeline.artifacts.records.run import TuningResult
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.cli.main import dispatch
from pipeline.config.compose import compose_config
from pipeline.config.schema import Settings
from pipeline.runner.run import compute_stages
from pipeline.runner.stage import SKIPPED_STEP_PREFIX
from pipeline.runner.terminal import Terminal

ROOT = Path(__file__).parents[1]
ONE_CELL = ("tune=grid", "tune.C=1", "tune.gamma=0.3", "scale.method=standard")


def train(table, *args, until="tune", folder="."):
    """Train on a DataFrame or a file with the target y, or on built-in data if `table` is None."""
    out = Path(mkdtemp(dir=folder)).resolve()
    if isinstance(table, pd.DataFrame):
        table.to_csv(out / "table.csv", index=False)
        table = out / "table.csv"
    data_overrides = [] if table is None else [f"data.path={table}", "data.target=y"]
    settings = Settings.parse(compose_config([*data_overrides, "compute.resume=false", *args]))
    run = RunDirectory(out)
    compute_stages(
        settings, run, Terminal(), STAGES_WITH_REPORT[: STAGES_WITH_REPORT.index(until) + 1]
    )
    return run


def run_cli(*args):
    """Run a command in this process, and return its output. Invalid input raises `InputError`."""
    with redirect_stdout(io.StringIO()) as output:
        assert dispatch(list(map(str, args))) == 0
    return output.getvalue()


def read_directory_bytes(directory):
    """Return the content of every file, by relative path."""
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def get_cv_score(run):
    return run.load(TuningResult).score


def get_failures(run):
    return {
        name: error
        for stage in STAGES_WITH_REPORT
        for name, error in run.read_failures(stage).items()
    }


def make_frame(X, y):
    return pd.DataFrame(np.asarray(X)).add_prefix("x").assign(y=y)


def make_classification_table(rows=200, features=4, classes=2, seed=0, **options):
    options = {"n_informative": min(features, 4), "n_redundant": 0, "flip_y": 0} | options
    return make_frame(
        *make_classification(rows, features, n_classes=classes, random_state=seed, **options)
    )


def make_mixed_table(rows=240):
    """Return a table with missing values, codes, dates, an identifier and Chinese labels."""
    rng = np.random.default_rng(0)
    weight, code = rng.normal(70, 10, rows).round(1), rng.choice(["01", "02", "A3"], rows)
    sick = weight + 12 * (code == "02") + rng.normal(0, 2, rows) > 78
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 1000,
            "weight (kg)": np.where(rng.random(rows) < 0.03, np.nan, weight),
            "年龄": rng.integers(20, 60, rows),
            "code": code,
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, rows), "D"),
            "y": np.where(sick, "患病", "健康"),
        }
    )


def make_environment(**variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    author = {
        f"GIT_{role}_{field}": "test"
        for role in ("AUTHOR", "COMMITTER")
        for field in ("NAME", "EMAIL")
    }
    return os.environ | author | {"PATH": path, "PYTHONPATH": str(ROOT)} | variables


def run_process(*args, cwd=".", code=0, **variables):
    command = list(map(str, args))
    process = subprocess.run(
        command, cwd=cwd, env=make_environment(**variables), capture_output=True, text=True
    )
    assert process.returncode == code, process.stdout + process.stderr
    return process.stdout + process.stderr


def run_command(*args, **options):
    output = run_process(sys.executable, "-m", "pipeline", *args, **options)
    assert SKIPPED_STEP_PREFIX not in output, output
    return output


@contextmanager
def start_process(*args, cwd=".", **variables):
    """Start a Python module in the background, and kill its process tree on exit."""
    # Tests run as a background job ignore Ctrl-C, and their children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    log = Path(mkdtemp(dir=cwd)) / "log"
    with log.open("w") as file:
        command = [sys.executable, "-m", *map(str, args)]
        process = psutil.Popen(
            command, cwd=cwd, env=make_environment(**variables), stdout=file, stderr=file
        )
    process.log = log
    try:
        yield process
    finally:
        kill(process)


def kill(process):
    with suppress(psutil.NoSuchProcess):
        for family_process in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                family_process.kill()
    process.wait()


def wait_until(condition):
    for _ in range(12_000):
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.02)
    raise AssertionError("Timed out waiting for the condition.")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetch(port, path, body=None, content_type="application/json"):
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}{path}", body, {"Content-Type": content_type}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read()


def get_logged_runs(directory=".", uri=None, experiment="svm-pipeline"):
    """Return the client and the experiment's runs, oldest first."""
    from mlflow import MlflowClient

    client = MlflowClient(uri or f"sqlite:///{Path(directory).resolve() / 'mlflow.db'}")
    result = client.get_experiment_by_name(experiment)
    return client, client.search_runs([result.experiment_id], order_by=["start_time"])
