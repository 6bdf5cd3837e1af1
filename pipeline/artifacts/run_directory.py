"""Read access to a run directory, which is the only link between stages."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
lazy import pandas as pd

from pipeline.artifacts import layout, provenance, replacement
from pipeline.artifacts.layout import STAGES, Artifact, check_format
from pipeline.artifacts.records.base import FileRecord, Record
from pipeline.config.schema import Settings
from pipeline.utils import files
from pipeline.utils.errors import InputError
lazy from pipeline.artifacts.records.evaluate import CheckResult, CheckResults, StageTimings

# In any result table, these columns hold user-defined names, which may look like numbers.
_STRING_COLUMNS = (
    *("class", "label", "prediction", "likelier", "against"),
    *("column", "word", "value", "start", "end"),
)
_SETTINGS_WITHOUT_EFFECT_ON_RESULTS = ("out", "until", "compute", "tracking")


@dataclass(frozen=True)
class RunDirectory:
    """The files of one run. All file names are relative to `root`."""

    root: Path

    @classmethod
    def open(cls, root: Path) -> RunDirectory:
        """Open an existing run, or raise `InputError` if its format is not supported."""
        replacement.finish_pending_replacement(root)
        run = cls(root)
        if not run.has_manifest():
            raise InputError(
                f"{root} is not a run directory: it has no readable {Artifact.MANIFEST}."
            )
        run.check_format()
        return run

    @classmethod
    def find_owner(cls, path: Path) -> Path | None:
        """Return the root of the run that `path` is an artifact of, if any."""
        path = path.resolve()
        for run in map(cls, path.parents):
            name = path.relative_to(run.root).as_posix()
            if run.has_manifest() and (
                name in Artifact or run._get_recorded_hash(name) is not None
            ):
                return run.root
        return None

    def has_manifest(self) -> bool:
        """Return whether a run wrote manifest.json. Other programs use that name too."""
        try:
            return "svm-pipeline" in self.read_json(Artifact.MANIFEST)["versions"]
        except OSError, ValueError, KeyError, TypeError:
            return False

    def check_format(self) -> None:
        """Raise `InputError` if the run has a later format, whose manifest may not validate."""
        check_format(self.read_json(Artifact.MANIFEST).get("format"), self.root)

    def get_path(self, name: str) -> Path:
        """Return the path of a file, which need not exist."""
        return self.root / name

    def has_file(self, name: str) -> bool:
        """Return whether the file exists. That of a skipped step does not."""
        return self.get_path(name).is_file()

    def load[R: FileRecord](self, record_type: type[R]) -> R:
        """Read and validate a result file. Raise `InputError` if it is corrupt."""
        name = record_type.artifact
        return self._validate(record_type, self.read_json(name), name)

    def load_optional[R: FileRecord](self, record_type: type[R]) -> R | None:
        """Like `load`, but return None if the run has no such file."""
        return self.load(record_type) if self.has_file(record_type.artifact) else None

    def load_checks(self) -> dict[str, CheckResult]:
        """Return all checks by name, including the latency check from the timings."""
        return self.load(CheckResults).root | self.load_timings("evaluate").checks

    def load_timings(self, stage: str) -> StageTimings:
        """Return a stage's timings, or empty ones if they belong to another result."""
        return self._validate(
            StageTimings, self.read_timings(stage), layout.get_timings_path(stage)
        )

    def read_json(self, name: str) -> Any:
        """Read a JSON file without validation. Result files have `load`."""
        return files.read_json(self.get_path(name))

    def read_table(self, name: Artifact, only: list[str] | None = None) -> pd.DataFrame:
        """Read a CSV file, optionally `only` some of its columns."""
        return files.read_csv(self.get_path(name), _STRING_COLUMNS, only)

    def read_settings(self) -> Settings:
        """Read params.yaml. A key that is newer than the run gets the value that the run used."""
        path = self.get_path(Artifact.PARAMS)
        values = files.read_yaml(path)
        try:
            settings = Settings.parse(values)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        # Before format 3, the exact solver had the hinge loss and the others its square.
        if "loss" not in values.get("model", {}) and settings.model.solver in ("auto", "exact"):
            return settings.replace_section("model", loss="hinge")
        return settings

    def read_parameters(self) -> dict[str, Any]:
        """Read the settings as a nested dict."""
        return self.read_settings().to_dict()

    def read_timings(self, stage: str) -> dict[str, Any]:
        """Read a stage's timings unless they are stale: DVC restores a stage without them."""
        name = layout.get_timings_path(stage)
        timings = self.read_json(name) if self.has_file(name) else {}
        return timings if timings.get("of") == self.compute_stage_digest(stage) else {}

    def read_failures(self, stage: str) -> dict[str, str]:
        """Return the error message of each skipped step of a stage, by the step's name."""
        name = layout.get_failures_path(stage)
        return self.read_json(name) if name in self.read_file_hashes(stage) else {}

    def read_file_hashes(self, stage: str) -> dict[str, str]:
        """Return the names of a stage's files, with their hashes at the time of writing."""
        return replacement.read_file_hashes(self.root, stage)

    def is_finished(self, stage: str) -> bool:
        """Return whether a stage completed, and all of its files exist."""
        hashes = self.read_file_hashes(stage)
        return bool(hashes) and all(map(self.has_file, hashes))

    def verify(self, names: list[Artifact]) -> None:
        """Raise `InputError` if one of these files is missing or was modified."""
        for name in names:
            path = self.get_path(name)
            expected = self._get_recorded_hash(name)
            if expected and not (path.is_file() and provenance.hash_file(path) == expected):
                raise files.make_corrupt_file_error(path, "its hash differs from the recorded one")

    def compute_stage_digest(self, stage: str) -> str:
        """Return a digest of a stage's files."""
        return provenance.compute_digest(self.read_file_hashes(stage))

    def compute_fingerprint(self) -> str:
        """Return a digest of the settings and results, independent of where the run executed."""
        stored = files.read_yaml(self.get_path(Artifact.PARAMS))  # Without newer keys' defaults.
        relevant = {
            key: value
            for key, value in stored.items()
            if key not in _SETTINGS_WITHOUT_EFFECT_ON_RESULTS
        }
        return provenance.compute_digest([relevant, list(map(self.read_file_hashes, STAGES))])

    def _get_recorded_hash(self, name: str) -> str | None:
        return self.read_file_hashes(name.partition("/")[0]).get(name)

    def _validate[R: Record](self, record_type: type[R], content: Any, name: str) -> R:
        try:
            return record_type.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"])) or "content"
            raise files.make_corrupt_file_error(
                self.get_path(name), f"{key}: {first['msg']}"
            ) from None
