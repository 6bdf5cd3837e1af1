"""Repetition of a recorded run, with a list of the differences."""

from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.artifacts import provenance
from pipeline.artifacts.layout import STAGES, Artifact
from pipeline.artifacts.records.run import Manifest
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.runner.load_run import open_recorded_run, resolve_data_paths
from pipeline.runner.output_directory import lock_output_directory
from pipeline.runner.run import compute_stages
from pipeline.utils.errors import InputError, format_names
from pipeline.utils.progress import SILENT, Progress

_MAX_CHANGES_PER_FILE = 8  # More would bury the other differences.


def reproduce_run(
    source: str, data_paths: dict[str, str], out: str | None, progress: Progress = SILENT
) -> bool:
    """Repeat a run, and return whether all of its results are byte-identical.

    Args:
        source: A run directory or an MLflow run id.
        data_paths: New values for the data settings `path` and `test_path`.
        out: The directory for the new run. If None, the new run is discarded.
    """
    with open_recorded_run(source) as old, TemporaryDirectory() as temporary_directory:
        # An interrupted stage lists its files without hashes.
        stages = [stage for stage in STAGES if any(old.read_file_hashes(stage).values())]
        if not stages:
            raise InputError(f"{source} has no finished stage to compare with.")
        if out and Path(out).expanduser().resolve() == old.root.resolve():
            raise InputError("out must not be the run that is being reproduced.")
        settings = (
            resolve_data_paths(old, skipped_keys=[f"data.{key}" for key in data_paths])
            .replace_section("data", **data_paths)
            .replace_section("compute", resume=False, backend="threads", address=None)
        )
        manifest = old.load(Manifest)
        differences = [
            f"The data has changed: {key} was {getattr(manifest, key)}, and is {digest}."
            for key, digest in provenance.hash_data_files(settings.data).items()
            if digest != getattr(manifest, key)
        ]
        if not differences:
            with lock_output_directory(out or temporary_directory, stages) as new:
                compute_stages(settings, new, progress, stages)
            progress.print_line("", "")
            for change in _compare_environments(manifest, new.load(Manifest)):
                progress.print_line("Changed", change)
            differences = _compare_files(old, new, stages) + _compare_values(old, new)
        file_count = sum(len(old.read_file_hashes(stage)) for stage in stages)
    for difference in differences:
        progress.print_line("Differs", difference)
    if not differences:
        progress.print_line("Same", f"All {file_count} files are the same, byte for byte.")
    return not differences


def _compare_environments(old: Manifest, new: Manifest) -> list[str]:
    changes = [
        f"The library {name} was {version}, and is {new.versions.get(name, 'not used')}."
        for name, version in old.versions.items()
        if new.versions.get(name) != version
    ]
    stages = [
        stage for stage, code in old.code_hashes.items() if new.code_hashes.get(stage) != code
    ]
    if stages:
        changes.append(f"The code of {', '.join(stages)} has changed.")
    return changes


def _compare_files(old: RunDirectory, new: RunDirectory, stages: list[str]) -> list[str]:
    differences = []
    for stage in stages:
        expected = old.read_file_hashes(stage)
        actual = new.read_file_hashes(stage)
        modified = [
            name
            for name in sorted(filter(old.has_file, expected))
            if provenance.hash_file(old.get_path(name)) != expected[name]
        ]
        if modified:
            differences.append(f"Modified since the run: {format_names(modified)}.")
        names = sorted(expected | actual)
        if mismatched := [name for name in names if expected.get(name) != actual.get(name)]:
            differences.append(f"Results of {stage}: {format_names(mismatched)}.")
    return differences


def _compare_values(old: RunDirectory, new: RunDirectory) -> list[str]:
    """Compare raw JSON, so that the messages use the stored keys."""
    differences = []
    for artifact in (Artifact.BEST, Artifact.METRICS):
        if old.has_file(artifact) and new.has_file(artifact):
            actual = new.read_json(artifact)
            changes = [
                f"{artifact}: {key} was {value}, and is {actual.get(key)}."
                for key, value in old.read_json(artifact).items()
                if value != actual.get(key)
            ]
            differences += changes[:_MAX_CHANGES_PER_FILE]
    return differences
