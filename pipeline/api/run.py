"""Training from Python, and access to a finished run.

`run` starts the command in a subprocess. MLflow, Optuna and the plotting libraries configure
logging, warnings and threads on import, and a fit cannot be interrupted; a subprocess isolates the
caller from all of that.
"""

import html
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import pandas as pd
from pyarrow import parquet

from pipeline.api.predictor import Predictor, load_model
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.provenance import hash_file
from pipeline.artifacts.records.run import Manifest
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.artifacts.verdict import Verdict
from pipeline.config.override_parser import split_override, unquote
from pipeline.io.raw_table import RawTable
from pipeline.utils import files, paths
from pipeline.utils.errors import InputError
from pipeline.utils.parallel import get_process_group_options
from pipeline.utils.shell_quoting import format_override_value

_INPUT_ERROR_EXIT_CODE = 2
_HASH_PREFIX_LENGTH = 8  # Enough to distinguish the DataFrames stored in one run directory.
# An iframe isolates the report's styles from the notebook's.
_IFRAME_TEMPLATE = (
    '<iframe sandbox title="Report" srcdoc="{page}" '
    'style="width: 100%; height: 46rem; border: 1px solid #dde3ea; background: #fff"></iframe>'
)
_BASE_TAG = '<base href="about:srcdoc">'  # Otherwise an anchor link would load the notebook's URL.


@dataclass(frozen=True)
class Run:
    """The results in the run directory `folder`. A notebook displays it as its report."""

    folder: Path

    @property
    def metrics(self) -> dict[str, Any]:
        """The test-set metrics, keyed by name."""
        return self._require_artifact(Artifact.METRICS).read_json(Artifact.METRICS)

    @property
    def verdict(self) -> Verdict:
        """The evaluation summary: whether the model is `usable`, and the `text` that says why."""
        return Verdict.from_run(self._require_artifact(Artifact.METRICS))

    @property
    def best(self) -> dict[str, Any]:
        """The best trial: its kernel, C, gamma and cross-validation `score`."""
        return self._require_artifact(Artifact.BEST).read_json(Artifact.BEST)

    @property
    def trials(self) -> pd.DataFrame:
        """One row for each trial of the hyperparameter search."""
        return self._require_artifact(Artifact.TRIALS).read_table(Artifact.TRIALS)

    @cached_property
    def model(self) -> Predictor:
        """The trained model, as `load_model` returns it."""
        return load_model(self.folder)

    def _require_artifact(self, artifact: Artifact) -> RunDirectory:
        directory = RunDirectory(self.folder)
        if not directory.has_file(artifact):
            stage = Path(artifact).parts[0]
            raise InputError(f"{self.folder} has no {artifact}: its {stage} stage did not finish.")
        return directory

    def _repr_html_(self) -> str | None:
        page = self.folder / Artifact.REPORT
        if not page.is_file():
            return None
        return _IFRAME_TEMPLATE.format(page=html.escape(_BASE_TAG + page.read_text("utf-8")))


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Open the run directory `folder`. Raises `InputError` if it is not one."""
    return Run(RunDirectory.open(Path(folder).expanduser()).root.absolute())


def run(
    data: Any,
    target: str | int | list[str] | None = None,
    *overrides: str,
) -> Run:
    """Tune, evaluate and explain a classifier, as `python -m pipeline` does, printing its progress.

    Args:
        data: A file path, or a pandas, polars, Arrow or NumPy table, which is stored in the run
            directory without its index.
        target: The name of the target column.
        *overrides: Settings in command-line syntax, such as "tune.effort=2".

    Raises:
        InputError: If an argument or the data is invalid.
    """
    if not isinstance(data, str | os.PathLike):
        data = RawTable.from_object(data)
        if not len(data):
            raise InputError("data is an empty table.")
    args = [*_format_target_override(target), *overrides]
    if not all(isinstance(override, str) for override in overrides):
        raise InputError('overrides must be key=value strings, such as "model.kernel=linear".')
    values = dict(map(split_override, overrides))
    for key in ("data.path", "data.target"):
        if key in values:
            raise InputError(f"{key} is an argument of run(data, target, ...), not an override.")

    with (
        _open_output_directory(values.get("out")) as directory,
        _save_data(data, directory) as path,
    ):
        _run_subprocess(
            [
                f"data.path={format_override_value(str(path))}",
                *args,
                f"out={format_override_value(str(directory))}",
            ]
        )
    return load_run(directory)


def _format_target_override(target: str | int | list[str] | None) -> list[str]:
    if target is None:
        return []
    if not isinstance(target, str | int | list):
        raise InputError('target must be a column name, as in run(X.assign(label=y), "label").')
    names = [str(name) for name in target] if isinstance(target, list) else str(target)
    return [f"data.target={format_override_value(names)}"]


@contextmanager
def _open_output_directory(out: str | None) -> Iterator[Path]:
    is_explicit = out not in (None, "", "null")
    directory = (
        Path(unquote(str(out))).expanduser() if is_explicit else paths.create_run_directory()
    )
    is_new = not is_explicit or not directory.exists()
    try:
        yield directory
    finally:
        if is_new:
            with suppress(OSError):
                directory.rmdir()  # It is empty if the input was rejected.


@contextmanager
def _save_data(data: RawTable | str | os.PathLike[str], directory: Path) -> Iterator[Path]:
    """Yield a path for `data`. A table is named by its hash, so an earlier run's is kept."""
    if not isinstance(data, RawTable):
        yield Path(data)
        return
    original_names = data.dialect.original_names
    names = [original_names.get(name, name) for name in data.cells.column_names]
    table = data.cells.rename_columns(names)
    staging_path = directory / f".frame.{os.getpid()}.parquet"
    try:
        with files.replace_atomically(staging_path) as temporary_path:
            parquet.write_table(table, temporary_path)
    except OSError as error:
        raise InputError(
            f"Cannot write to {directory} ({error.strerror}). Choose another with out=DIRECTORY."
        ) from None
    digest = hash_file(staging_path)
    path = directory / f"frame-{digest[:_HASH_PREFIX_LENGTH]}.parquet"
    existed = path.exists()
    staging_path.replace(path)
    try:
        yield path
    except InputError:
        stored = RunDirectory(directory)
        is_used = stored.has_manifest() and stored.load(Manifest).data_sha256 == digest
        if not (existed or is_used):
            path.unlink()
        raise


def _run_subprocess(args: list[str]) -> None:
    """Run the command with the caller's `sys.path`, and forward its output and errors."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "PYTHONIOENCODING": "utf-8",
        "PYTHONUNBUFFERED": "1",
        "TTY_COMPATIBLE": "0",  # Jupyter requests color, but cannot redraw a progress bar.
    }
    with (
        TemporaryFile("w+", encoding="utf-8", errors="replace") as stderr,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "pipeline", *args],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            errors="replace",
            **get_process_group_options(),  # Ctrl-C is forwarded below, and must arrive once.
        ) as process,
    ):
        try:
            for line in process.stdout or ():
                print(line, end="", flush=True)
        except BaseException:
            process.terminate()
            process.communicate()
            raise
        exit_code = process.wait()
        stderr.seek(0)
        message = stderr.read().strip()
    if exit_code == _INPUT_ERROR_EXIT_CODE:
        raise InputError(message.removeprefix("Error: "))
    if exit_code:
        raise RuntimeError(f"The run failed with exit code {exit_code}.\n{message}")
    if message:
        print(message, file=sys.stderr)
