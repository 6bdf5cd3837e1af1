"""The command line, run as a subprocess."""

import re
import resource
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support import (
    ROOT,
    get_logged_runs,
    make_classification_table,
    make_environment,
    run_cli,
    run_command,
    run_process,
)


@pytest.mark.parametrize(
    ("args", "exit_code"),
    [(["--help"], 0), (["--cfg", "job"], 0), (["sed=1"], 2), (["data.path=absent.csv"], 2)],
)
def test_help_and_invalid_arguments_import_no_slow_library(args, exit_code):
    output = run_command(*args, code=exit_code, PYTHONPROFILEIMPORTTIME="1")
    assert re.search(r"\|\s+pipeline", output)
    assert not re.search(r"\|\s+(numpy|mlflow|pandas)\b|Traceback", output)


def test_invalid_data_prints_one_error_and_fails_the_mlflow_run(store):
    make_classification_table().to_csv("my data (1).csv", index=False)
    output = run_command("data.path=my data (1).csv", "data.target=类别", code=2)
    assert output.startswith("Error: my data (1).csv: ")
    assert "'类别'" in output
    assert output.count("\n") == 1
    (run,) = get_logged_runs()[1]
    assert (run.info.status, "类别" in run.data.tags["reason"]) == ("FAILED", True)
    assert not list(Path("outputs").iterdir())


def test_full_disk_prints_one_error_and_leaves_no_partial_stage(store):
    make_classification_table(8000, 40).to_csv("data.csv", index=False)
    process = subprocess.run(
        [sys.executable, "-m", "pipeline", "data.path=data.csv", "data.target=y", "out=run"],
        env=make_environment(),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, 1_500_000)),
    )
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert "disk is full" in process.stderr
    assert not list(Path("run").iterdir())


def test_readme_commands_run(store):
    make_classification_table().rename(columns={"y": "label"}).to_csv("table.csv", index=False)
    shutil.copy("table.csv", "new.csv")
    readme = (ROOT / "README.md").read_text("utf-8")
    first, *others = re.findall(
        r"(?m)^(?:.*&& \.venv/bin/)?python -m pipeline(?! ui)([^#\n]*)", readme
    )
    labels = "split|scale|tune|evaluate|explain|report|Result|Checks|Report|MLflow|"
    for line in run_command(*shlex.split(first)).splitlines():
        assert re.match(f"({labels}) ", f"{line} ")
    assert len(others) >= 3
    for line in others:
        run_cli(*shlex.split(line))
    scope = {}
    exec(re.search(r"```python\n(.*?)```", readme, re.S)[1], scope)
    assert len(scope["scored"]) == 200


def test_wheel_is_complete_and_works_outside_the_checkout():
    wheel_path = next(WheelBuilder(str(ROOT)).build(directory=".", versions=["standard"]))
    with zipfile.ZipFile(wheel_path) as wheel:
        wheel.extractall("site")
        packaged = set(wheel.namelist())
    sources = [*ROOT.glob("pipeline/**/*.py"), *ROOT.glob("pipeline/*/templates/*")]
    assert {path.relative_to(ROOT).as_posix() for path in sources} <= packaged
    Path("project").mkdir()
    installed = {"cwd": "project", "PYTHONPATH": str(Path("site").resolve())}
    module_path = run_process(
        sys.executable, "-c", "import pipeline; print(pipeline.__file__)", **installed
    )
    assert "site" in module_path
    run_command("init", "data=iris", **installed)
    assert "name: iris" in run_command("--cfg", "job", **installed)
