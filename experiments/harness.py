"""Shared helpers: argument parsing, running the pipeline, timing, and Markdown tables."""

import argparse
import logging
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any
from unittest.mock import patch

from pipeline.artifacts import serialization
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.config.compose import compose_config
from pipeline.config.schema import Settings
from pipeline.runner.run import compute_stages, get_stages_until
from pipeline.splitting.training_set import TrainingSet
from pipeline.utils.arrays import Array, Matrix
from pipeline.utils.progress import SILENT

CHECKOUT = Path(__file__).parents[1]
# The target column of each public file whose format does not declare one.
TARGETS = {
    "spambase.data": "result",
    "sms.tsv": "0",
    "Dry_Bean_Dataset.xlsx": "Class",
    **dict.fromkeys(["phoneme.csv", "magic04.data", "shuttle.trn", "leukemia.csv"], "-1"),
    **dict.fromkeys(["Skin_NonSkin.txt", "adult.data"], "-1"),
}


def disable_warnings() -> None:
    """Keep library warnings and logs out of the printed tables."""
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"
    logging.disable(logging.CRITICAL)


def parse_args(description: str | None, benchmark_names: list[str]) -> argparse.Namespace:
    disable_warnings()
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory of the public datasets")
    parser.add_argument("--quick", action="store_true", help="only the small inputs")
    parser.add_argument("--only", nargs="+", choices=benchmark_names, default=benchmark_names)
    return parser.parse_args()


def run_benchmarks(
    description: str | None, benchmarks: dict[str, Callable[[Path, bool], None]]
) -> None:
    """Run the benchmarks that `--only` selects, with the data directory and `--quick`."""
    args = parse_args(description, list(benchmarks))
    for name, benchmark in benchmarks.items():
        if name in args.only:
            benchmark(args.data, args.quick)


@cache
def _create_temp_dir() -> TemporaryDirectory[str]:
    return TemporaryDirectory()


def get_temp_dir() -> Path:
    """Return a temporary directory that exists until the process exits."""
    return Path(_create_temp_dir().name)


def run_command(*overrides: object) -> None:
    """Run `python -m pipeline` in the temporary directory."""
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT)}
    environment.pop("MLFLOW_TRACKING_URI", None)
    argv = [sys.executable, "-m", "pipeline", *map(str, overrides)]
    subprocess.run(argv, cwd=get_temp_dir(), env=environment, check=True, stdout=subprocess.DEVNULL)


def run_in_subprocess(path: Path, *overrides: str) -> RunDirectory:
    """Train on the file `path` with the command, without resuming a study."""
    output_directory = mkdtemp(dir=get_temp_dir())
    run_command(
        *_get_data_overrides(path), f"out={output_directory}", "compute.resume=false", *overrides
    )
    return RunDirectory(Path(output_directory))


def run_in_process(path: Path, *overrides: str, directory: Path | None = None) -> RunDirectory:
    """Train on the file `path` without MLflow. The stages record their own timings."""
    settings = Settings.parse(compose_config([*_get_data_overrides(path), *overrides]))
    run = RunDirectory(directory or Path(mkdtemp(dir=get_temp_dir())))
    run.root.mkdir(parents=True, exist_ok=True)
    with patch.dict(os.environ, DVC_ROOT=mkdtemp(dir=get_temp_dir())):  # Prevents resuming.
        compute_stages(settings, run, SILENT, get_stages_until(settings.until))
    return run


def _get_data_overrides(path: Path) -> list[str]:
    overrides = [f"data.path={path.resolve()}"]
    if path.name in TARGETS:
        overrides.append(f"data.target={TARGETS[path.name]}")
    return overrides


@dataclass(frozen=True)
class ReferenceData:
    """A run's training rows and folds, as scikit-learn takes them."""

    X: Matrix
    y: Array
    folds: list[tuple[Array, Array]]

    @classmethod
    def from_run(cls, run: RunDirectory) -> ReferenceData:
        training = serialization.load_dataclass(TrainingSet, run.get_path(Artifact.TRAIN))
        folds = [(fold.train_indices, fold.validation_indices) for fold in training.folds]
        return cls(training.data.features.numeric, training.data.target.values, folds)


def time_call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[float, Any]:
    """Return the duration of a call in seconds, and its result."""
    start_time = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start_time, result


def print_header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(_format_cell, cells)), "|", flush=True)


def _format_cell(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:,.0f}" if cell >= 1000 else f"{cell:.3g}"
