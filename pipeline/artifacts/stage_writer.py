"""The writer through which a stage saves its files."""

import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline.artifacts.provenance import strip_credentials
from pipeline.artifacts.records.base import FileRecord
from pipeline.artifacts.stage_dependencies import PACKAGE_DIRECTORY
from pipeline.utils import files
from pipeline.utils.errors import InputError, StepSkippedWarning, is_full_disk

_MAX_ERROR_LENGTH = 300  # Characters, for the terminal and the report. The traceback has the rest.


class StageWriter:
    """Writes a stage's files under `root`, a staging directory.

    `checkpoint` is called before each optional step, so that a crash there cannot lose the model.
    """

    def __init__(self, root: Path, checkpoint: Callable[[], None] = lambda: None) -> None:
        self.root = root
        self.checkpoint = checkpoint
        self.timings: dict[str, Any] = {}  # The fields of `StageTimings`.
        self.failures: dict[str, str] = {}  # The error message, by the name of the skipped step.
        self.tracebacks: list[str] = []

    def get_path(self, name: str) -> Path:
        """Return the path at which to write a file, and create its parent directory."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def save(self, record: FileRecord) -> None:
        """Write a record to its JSON file."""
        self.write(record.artifact, record.model_dump())

    def write(self, name: str, content: Any) -> None:
        """Write a DataFrame as CSV, or built-in values as JSON, according to the suffix."""
        if name.endswith(".csv"):
            with files.replace_atomically(self.get_path(name)) as temporary_path:
                files.write_csv(content, temporary_path)
        else:
            files.write_json(self.get_path(name), content)

    @contextmanager
    def run_optional_step(self, name: str) -> Iterator[None]:
        """Record and warn of an exception in the block, and continue. A full disk is fatal."""
        self.checkpoint()
        try:
            yield
        except Exception as error:
            if is_full_disk(error):
                raise
            prefix = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            message = self._strip_local_paths(f"{prefix}{error}")[:_MAX_ERROR_LENGTH]
            self.failures[name] = message
            self.tracebacks.append(self._strip_local_paths(f"{name}:\n{traceback.format_exc()}"))
            warnings.warn(f"Skipped {name}: {message}", StepSkippedWarning, stacklevel=3)

    def _strip_local_paths(self, text: str) -> str:
        """Remove this machine's directories and credentials, so that reruns are byte-identical."""
        paths = [self.root, PACKAGE_DIRECTORY.parent, Path.cwd(), *map(Path, sys.path)]
        directories = {path.absolute() for path in paths} - {Path(Path.cwd().anchor)}
        for directory in sorted(map(str, directories), key=len, reverse=True):
            text = text.replace(f"{directory}/", "").replace(f"{directory}\\", "")
        return strip_credentials(text)
