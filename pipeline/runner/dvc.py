"""The stages as DVC runs them, with settings from params.yaml and outputs in results/."""

import json
import os
from pathlib import Path
from typing import Any

from pipeline.artifacts import atomic_write, provenance, stage_dependencies
from pipeline.artifacts.layout import STAGES_WITH_REPORT
from pipeline.artifacts.records.run import TuningResult
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.config import config_files
from pipeline.config.defaults import get_defaults, merge_with_defaults
from pipeline.config.schema import Settings, flatten_config
from pipeline.tracking.run_names import validate_tracking_names
from pipeline.utils import files
from pipeline.utils.errors import InputError
from pipeline.utils.progress import Progress
lazy from pipeline.config.compose import compose_config  # Hydra is slow to load.
lazy from pipeline.runner.stage import run_stage  # An up-to-date `dvc repro` needs no NumPy.

PARAMS_PATH = Path("params.yaml")
_RESULTS = RunDirectory(Path("results"))
_CV_SCORE_FILE = "cv.json"  # For `dvc exp show`, which would list every field of best.json.
# Existing projects are recognized by these exact comments in params.yaml.
_HASH_HEADER = "# Composed from conf/, and again whenever that changes. Its hash then: "
_ADOPTED_HEADER = "# Set by `dvc exp run -S`, in place of these values of conf/: "


def configure_stages() -> list[str]:
    """Update params.yaml, write each stage's dependency stamp, and return the changed settings.

    The stamps include the settings, so a dvc.yaml that predates a key still reacts to it.
    """
    changes = _update_params()
    settings = Settings.parse(files.read_yaml(PARAMS_PATH))
    validate_tracking_names(settings.tracking)
    libraries = dict(provenance.get_versions())
    del libraries["python"]  # A colleague's patch release should not rerun everything.
    for stage in STAGES_WITH_REPORT:
        stamp = {
            "code": stage_dependencies.hash_stage_code(stage),
            "libraries": libraries,
            "settings": provenance.compute_digest(
                stage_dependencies.get_stage_settings(stage, settings)
            ),
        }
        if stage == "split":
            stamp |= provenance.hash_data_files(settings.data)
        files.write_json(_RESULTS.get_path(f"inputs/{stage}.json"), stamp)
    return changes


def compute_stage(stage: str, progress: Progress) -> None:
    """Compute one stage into results/."""
    if not _RESULTS.has_file("inputs/split.json"):
        raise InputError("`configure` has not run. Run `dvc repro`.")
    settings = Settings.parse(files.read_yaml(PARAMS_PATH))
    stamp = _RESULTS.read_json("inputs/split.json")
    data_hashes = {key: value for key, value in stamp.items() if key.endswith("sha256")}
    if stage == "split" and data_hashes != provenance.hash_data_files(settings.data):
        raise InputError("The data has changed since `configure` ran. Run `dvc repro`.")
    if stage == "report":
        atomic_write.write_manifest(_RESULTS, settings, data_hashes)
    run_stage(stage, settings, _RESULTS, progress, recompute=True)
    if stage == "tune":
        best = _RESULTS.load(TuningResult)
        metrics = {"cv_score": best.score, "cv_standard_error": best.standard_error}
        files.write_json(_RESULTS.get_path(_CV_SCORE_FILE), metrics)


def write_params(values: dict[str, Any], adopted: dict[str, Any] | None = None) -> None:
    """Write params.yaml, under a header that identifies the conf/ it was composed from.

    `adopted` maps each key that `dvc exp run -S` set to the value that conf/ had for it.
    """
    header = _format_hash_header()
    if adopted:
        header += f"{_ADOPTED_HEADER}{json.dumps(adopted, ensure_ascii=False)}\n"
    files.write_text(PARAMS_PATH, header + files.format_yaml(values))


def _format_hash_header() -> str:
    digest = provenance.compute_digest([config_files.read_config_texts(), get_defaults()])
    return f"{_HASH_HEADER}{digest}\n"


def _update_params() -> list[str]:
    text = PARAMS_PATH.read_text("utf-8", errors="replace") if PARAMS_PATH.is_file() else ""
    if text.startswith(_format_hash_header()):
        return []
    previous = files.read_yaml(PARAMS_PATH) if text else {}
    if text and not text.startswith(_HASH_HEADER):  # DVC has just composed it.
        config_files.validate_yaml_strings()
        values = merge_with_defaults(previous)
        composed = flatten_config(compose_config([]))
        actual = flatten_config(values)
        adopted = {key: value for key, value in composed.items() if actual.get(key) != value}
        write_params(values, adopted)
        return []
    if text and "DVC_EXP_NAME" in os.environ:
        return []

    old = flatten_config(previous)
    values = compose_config([])
    composed = flatten_config(values)
    # An adopted value persists until its key is edited in conf/.
    adopted = {key: base for key, base in _parse_adopted(text).items() if composed.get(key) == base}
    for key in adopted.keys() & old.keys():
        section, _, name = key.rpartition(".")
        (values[section] if section else values)[name] = old[key]
    write_params(values, adopted)
    return [
        f"{key}: {old[key]} -> {value}"
        for key, value in flatten_config(values).items()
        if key in old and old[key] != value
    ]


def _parse_adopted(params_text: str) -> dict[str, Any]:
    for line in params_text.splitlines():
        if line.startswith(_ADOPTED_HEADER):
            return json.loads(line.removeprefix(_ADOPTED_HEADER))
    return {}
