"""Atomic writing of a run directory, one stage at a time. User files are never overwritten."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline.artifacts import layout, provenance, replacement
from pipeline.artifacts.layout import FORMAT_VERSION, STAGES_WITH_REPORT, Artifact
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.artifacts.stage_dependencies import hash_stage_code
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.config.schema import Settings
from pipeline.utils import files
from pipeline.utils.errors import InputError
lazy from pipeline.artifacts.records.run import Manifest

_STAGING_DIRECTORY = ".svm-pipeline.partial"


def check_writable(run: RunDirectory) -> None:
    """Raise `InputError` if a new run would overwrite a file that no run wrote."""
    if run.has_manifest():
        run.check_format()
        check_no_overwrite(run, Artifact)
    else:
        check_no_overwrite(
            run, (Artifact.MANIFEST, Artifact.PARAMS, "timings", *STAGES_WITH_REPORT)
        )


def check_no_overwrite(run: RunDirectory, names: Iterable[str]) -> None:
    """Raise `InputError` if one of `names` exists, and was not written by the run."""
    run_files = {name for stage in STAGES_WITH_REPORT for name in run.read_file_hashes(stage)}
    if run.has_manifest():
        run_files |= {Artifact.MANIFEST, Artifact.PARAMS}
    for name in names:
        if name not in run_files and run.get_path(name).exists():
            raise InputError(
                f"{run.get_path(name)} was not written by a run, and a run would overwrite it. "
                "Move it, or choose another directory with out=DIRECTORY."
            )


def write_manifest(run: RunDirectory, settings: Settings, data_hashes: dict[str, str]) -> None:
    """Write manifest.json and params.yaml, which are needed to reproduce the run."""
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        versions=provenance.get_versions(),
        code_hashes={stage: hash_stage_code(stage) for stage in STAGES_WITH_REPORT},
        git_commit=provenance.get_git_commit(),
        **data_hashes,
    )
    StageWriter(run.root).save(manifest)
    address = settings.compute.address and provenance.strip_credentials(settings.compute.address)
    portable = settings.replace_section("compute", address=address).to_dict() | {"out": None}
    files.write_text(run.get_path(Artifact.PARAMS), files.format_yaml(portable))


@contextmanager
def write_stage(run: RunDirectory, stage: str) -> Iterator[StageWriter]:
    """Yield a writer whose files are committed to `run` if the block succeeds.

    A complete model is committed earlier, at the writer's next checkpoint.
    """
    staging = run.get_path(_STAGING_DIRECTORY)
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    writer = StageWriter(staging, checkpoint=lambda: _commit_model(run, staging))
    try:
        yield writer
        if writer.failures:
            writer.write(layout.get_failures_path(stage), writer.failures)
            tracebacks = "\n".join(writer.tracebacks)
            files.write_text(staging / layout.get_tracebacks_path(stage), tracebacks)
        _commit_stage(run, stage, staging)
    except Exception, KeyboardInterrupt:
        _commit_model(run, staging)
        raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def write_timings(run: RunDirectory, stage: str, timings: dict[str, Any]) -> None:
    """Write a stage's timings, with the digest of the result that they belong to."""
    content = timings | {"of": run.compute_stage_digest(stage)}
    files.write_json(run.get_path(layout.get_timings_path(stage)), content)


def _list_staged_files(staging: Path, directory: str | Path) -> list[str]:
    paths = replacement.list_files(staging / directory)
    return [path.relative_to(staging).as_posix() for path in paths]


def _register_pending_files(run: RunDirectory, stage: str, names: list[str]) -> None:
    """Record `names` as the run's, with a nonexistent file that marks the stage as unfinished."""
    check_no_overwrite(run, names)
    pending = [*run.read_file_hashes(stage), *names, f"{stage}/unfinished"]
    files.write_json(run.get_path(layout.get_file_hashes_path(stage)), dict.fromkeys(pending, ""))


def _commit_model(run: RunDirectory, staging: Path) -> None:
    if not (staging / Artifact.MODEL).is_file() or run.has_file(Artifact.MODEL):
        return
    names = _list_staged_files(staging, Path(Artifact.MODEL).parent)
    _register_pending_files(run, "evaluate", names)
    # model.json goes last, because its presence marks the model as complete.
    for name in sorted(names, key=lambda name: name == Artifact.MODEL):
        with files.replace_atomically(run.get_path(name)) as temporary_path:
            shutil.copyfile(staging / name, temporary_path)


def _commit_stage(run: RunDirectory, stage: str, staging: Path) -> None:
    names = _list_staged_files(staging, stage)
    hashes = {name: provenance.hash_file(staging / name) for name in names}
    _register_pending_files(run, stage, names)
    for name in names:
        replacement.move_file(staging / name, run.get_path(name))
    for stale in run.read_file_hashes(stage).keys() - hashes.keys():
        run.get_path(stale).unlink(missing_ok=True)
    files.write_json(run.get_path(layout.get_file_hashes_path(stage)), hashes)
