"""Time the commands from start to exit, against equivalent scripts and lower bounds.

The benchmark `release` compares full runs with those of another checkout. It needs `--against`,
`--data` and `--tables`.
"""

import argparse
import os
import subprocess
import sys
from contextlib import chdir, redirect_stdout, suppress
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from statistics import geometric_mean
from tempfile import mkdtemp

import numpy as np
import pandas as pd
import shap
from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_score, learning_curve
from sklearn.multiclass import OneVsRestClassifier

import pipeline
from experiments.harness import (
    CHECKOUT,
    TARGETS,
    ReferenceData,
    disable_warnings,
    get_temp_dir,
    print_header,
    print_row,
    run_command,
    run_in_subprocess,
    time_call,
)
from experiments.large_data import INPUTS, write_input
from experiments.tuning_speed import make_svc, run_reference_search
from pipeline.artifacts.layout import Artifact
from pipeline.config.compose import compose_config
from pipeline.config.schema import Settings
from pipeline.data.dataset import load_dataset
from pipeline.utils.files import read_json

LIBRARIES = "hydra, mlflow, optuna, sklearn.ensemble, pandas, seaborn, shap, numba"
MONITORED_TRAIN_ROWS = 5000  # Of the model that is monitored.
RUN_ROW_COUNTS = (1000, 50_000)
PUBLIC_FILES = ("sms.tsv", "leukemia.csv", "Dry_Bean_Dataset.xlsx")
LARGE_TABLES = ("adult", "bank-marketing", "electricity")


@dataclass(frozen=True)
class RunResult:
    seconds: float
    score: float  # Balanced accuracy on the test set.


def make_table(row_count: int, feature_count: int) -> pd.DataFrame:
    """Generate a three-class table with the target column y."""
    X, y = make_classification(
        row_count, feature_count, n_informative=10, n_classes=3, flip_y=0.03, random_state=1
    )
    return pd.DataFrame(X.round(5)).add_prefix("x").assign(y=y)


def measure_startup(quick: bool) -> None:
    """Time the shortest commands."""

    def run_invalid_command() -> None:
        with suppress(subprocess.CalledProcessError):
            run_command("tune.metrik=accuracy")

    print_row("--help", time_call(run_command, "--help")[0], "", "", "")
    print_row("a mistyped setting", time_call(run_invalid_command)[0], "", "", "")
    run_command()  # Compiles, and creates the store.
    our_seconds, _ = time_call(run_command, "compute.resume=false")
    _print_comparison(
        "the default run", our_seconds, "importing its libraries", _time_import(LIBRARIES)
    )


def measure_loading(quick: bool) -> None:
    """Time the parsing and type inference of a CSV file."""
    shapes = [(50_000, 50)] if quick else [(50_000, 50), (500_000, 50), (20_000, 1000)]
    path = get_temp_dir() / "large.csv"
    settings = Settings.parse(compose_config([f"data.path={path}", "data.target=y"])).data
    for row_count, feature_count in shapes:
        make_table(row_count, feature_count).to_csv(path, index=False)
        our_seconds, _ = time_call(load_dataset, settings)
        reference_seconds, _ = time_call(pd.read_csv, path)
        task = f"loading {row_count:,} x {feature_count:,}"
        _print_comparison(task, our_seconds, "pandas.read_csv", reference_seconds)


def measure_full_run(quick: bool) -> None:
    """Time a default run against a script that tunes and explains with scikit-learn and shap."""
    row_count = 500 if quick else 5000
    path = get_temp_dir() / "whole.csv"
    make_table(row_count, 20).to_csv(path, index=False)
    our_seconds, run = time_call(run_in_subprocess, path, "data.target=y")
    reference_seconds, _ = time_call(
        _run_reference_script, ReferenceData.from_run(run), 5 if quick else 50
    )
    _print_comparison(
        f"a full run on {row_count:,} rows", our_seconds, "a plain script", reference_seconds
    )


def measure_monitoring(quick: bool) -> None:
    """Time `monitor` against `predict` on the same labeled file."""
    sizes = [20_000] if quick else [200, 200_000, 1_000_000]
    table = make_table(MONITORED_TRAIN_ROWS + max(sizes), 20)
    path = get_temp_dir() / "monitored.csv"
    table[:MONITORED_TRAIN_ROWS].to_csv(path, index=False)
    overrides = f"model={run_in_subprocess(path, 'data.target=y').root}", "input=later.csv"
    for size in sizes:
        table[MONITORED_TRAIN_ROWS:][:size].to_csv(get_temp_dir() / "later.csv", index=False)
        our_seconds, _ = time_call(run_command, "monitor", *overrides, "out=later")
        reference_seconds, _ = time_call(run_command, "predict", *overrides, "output=scored.csv")
        _print_comparison(f"monitor on {size:,} rows", our_seconds, "predict", reference_seconds)


def measure_run_commands(quick: bool) -> None:
    """Time the commands that operate on runs, each against a lower bound."""
    run_command()  # Compiles, and creates the store.
    path = get_temp_dir() / "runs.parquet"
    for row_count in RUN_ROW_COUNTS[:1] if quick else RUN_ROW_COUNTS:
        frame = make_table(row_count, 20)
        frame.to_parquet(path)
        run_seconds, first = time_call(run_in_subprocess, path, "data.target=y")
        overrides = f"from={first.root}", f"out={mkdtemp(dir=get_temp_dir())}"
        _print_comparison(
            f"from= on {row_count:,} rows",
            time_call(run_command, *overrides)[0],
            "the run itself",
            run_seconds,
        )
        with chdir(get_temp_dir()), redirect_stdout(StringIO()):
            elapsed, second = time_call(pipeline.run, frame, "y", "compute.resume=false")
            second_directory = second.folder.resolve()
        _print_comparison(
            f"pipeline.run on {row_count:,} rows", elapsed, "the command", run_seconds
        )
        elapsed, _ = time_call(run_command, "compare", first.root, second_directory)
        _print_comparison(
            f"compare on {row_count:,} rows", elapsed, "importing pandas", _time_import("pandas")
        )
        elapsed, _ = time_call(
            run_command, "publish", f"run={first.root}", "register=timed", "alias=live"
        )
        _print_comparison(
            f"publish on {row_count:,} rows", elapsed, "importing MLflow", _time_import("mlflow")
        )


def _print_comparison(
    task: str, our_seconds: float, reference_name: str, reference_seconds: float
) -> None:
    print_row(task, our_seconds, reference_name, reference_seconds, our_seconds / reference_seconds)


def _time_import(libraries: str) -> float:
    return time_call(subprocess.run, [sys.executable, "-c", f"import {libraries}"], check=True)[0]


def measure_release(other_checkout: Path, data_dir: Path, tables_dir: Path, quick: bool) -> None:
    """Alternate default runs of this checkout and the other one. Each makes its own split."""
    targets = {write_input(INPUTS["5000x50"]): "y"}
    targets |= {data_dir / name: TARGETS[name] for name in PUBLIC_FILES}
    if not quick:
        targets |= {tables_dir / "large" / f"{name}.parquet": "target" for name in LARGE_TABLES}
    projects = {
        checkout: Path(mkdtemp(dir=get_temp_dir())) for checkout in (CHECKOUT, other_checkout)
    }
    for checkout, project in projects.items():
        _time_default_run(checkout, project)  # Compiles, and creates the store.

    columns = "ours, s", "other, s", "speedup", "our score", "its score"
    print_header(f"Full runs, against {other_checkout.name}", "input", *columns)
    ratios = []
    for path, target in targets.items():
        overrides = f"data.path={path.resolve()}", f"data.target={target}"
        ours = _time_default_run(CHECKOUT, projects[CHECKOUT], *overrides)
        reference = _time_default_run(other_checkout, projects[other_checkout], *overrides)
        ratios.append(reference.seconds / ours.seconds)
        scores = f"{ours.score:.4f}", f"{reference.score:.4f}"
        print_row(path.name, ours.seconds, reference.seconds, ratios[-1], *scores)
    print_row("geometric mean", "", "", geometric_mean(ratios), "", "")


def _time_default_run(checkout: Path, project: Path, *overrides: str) -> RunResult:
    output_directory = Path(mkdtemp(dir=project))
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    environment.pop("MLFLOW_TRACKING_URI", None)
    argv = [sys.executable, "-m", "pipeline", *overrides, f"out={output_directory}"]
    seconds, _ = time_call(
        subprocess.run, argv, cwd=project, env=environment, check=True, stdout=subprocess.DEVNULL
    )
    return RunResult(seconds, read_json(output_directory / Artifact.METRICS)["balanced_accuracy"])


def _run_reference_script(data: ReferenceData, explained_count: int) -> None:
    model = make_svc(**run_reference_search(data)[1])
    learning_curve(model, data.X, data.y, cv=data.folds, n_jobs=-1)
    cross_val_score(OneVsRestClassifier(model), data.X, data.y, cv=data.folds, n_jobs=-1)
    support = model.fit(data.X, data.y)[-1].support_
    background = data.X[np.random.default_rng(0).choice(len(data.y), 50, replace=False)]
    explainer = shap.KernelExplainer(model.decision_function, background)
    explainer.shap_values(data.X[support[:explained_count]], silent=True)


def main() -> None:
    disable_warnings()
    benchmarks = {
        "start": measure_startup,
        "reading": measure_loading,
        "whole": measure_full_run,
        "monitoring": measure_monitoring,
        "runs": measure_run_commands,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the small inputs")
    parser.add_argument(
        "--only", nargs="+", choices=[*benchmarks, "release"], default=list(benchmarks)
    )
    parser.add_argument("--against", type=Path, help="the other checkout")
    parser.add_argument("--data", type=Path, help="the directory of the public datasets")
    parser.add_argument("--tables", type=Path, help="the directory that real_tables takes")
    args = parser.parse_args()
    if "release" in args.only and not (args.against and args.data and args.tables):
        parser.error("the benchmark release needs --against, --data and --tables")

    selected = [benchmark for name, benchmark in benchmarks.items() if name in args.only]
    if selected:
        print_header("Commands", "task", "ours, s", "reference", "reference, s", "ratio")
    for benchmark in selected:
        benchmark(args.quick)
    if "release" in args.only:
        measure_release(args.against, args.data, args.tables, args.quick)


if __name__ == "__main__":
    main()
