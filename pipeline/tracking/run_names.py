"""Names of MLflow runs, experiments and registered models. Does not import MLflow."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any

from pipeline.artifacts.provenance import strip_credentials
from pipeline.config.schema import Settings, TrackingSettings, flatten_config
from pipeline.utils.errors import InputError
from pipeline.utils.shell_quoting import format_override_value, quote_shell_argument

MAX_RUN_NAME_LENGTH = 200  # MLflow's database column holds 250 characters.
_MAX_REGISTRY_NAME_LENGTH = 255  # MLflow's limit for model names and aliases.
# These overrides do not affect the result, or have their own column in the run table.
_OMITTED_OVERRIDE = re.compile(
    r"\+*(data(\.(name|path|target|test_path))?|out|(compute|tracking)[\w.]*)=|-m$"
)
_SELF_EXPLANATORY_VALUE = re.compile(r"(?!(auto|none|null|true|false)$)[a-z_]+", re.IGNORECASE)
_VALID_ALIAS = re.compile(r"(?!(latest|v\d+)$)[\w-]+", re.IGNORECASE)


@dataclass(frozen=True)
class RunName:
    """The strings that identify a run in MLflow."""

    name: str
    changed: str  # The overrides that affect the result.
    command: str


def build_run_name(
    settings: Settings, overrides: Sequence[str], swept_overrides: Sequence[str] = ()
) -> RunName:
    """Name a run by its overrides, with `swept_overrides` first: MLflow shows 17 characters."""
    others = [override for override in overrides if override not in swept_overrides]
    changed = [*swept_overrides, *filterfalse(_OMITTED_OVERRIDE.match, others)]
    name = " ".join([*map(_format_short_override, changed), get_dataset_name(settings)])
    command = " ".join(["python -m pipeline", *map(_quote_override, overrides)])
    return RunName(
        name=strip_credentials(name)[:MAX_RUN_NAME_LENGTH],
        changed=strip_credentials(" ".join(changed)) or "nothing",
        command=strip_credentials(command),
    )


def to_overrides(settings: Settings) -> list[str]:
    """Return the overrides that produce `settings` from the defaults."""
    defaults = flatten_config(Settings().to_dict())
    return [
        f"{key}={format_override_value(_to_strings(value))}"
        for key, value in flatten_config(settings.to_dict()).items()
        if key != "out" and value not in (defaults[key], None, [], {})
    ]


def get_dataset_name(settings: Settings) -> str:
    """Return the name of the data file or of the built-in dataset."""
    return Path(settings.data.path or settings.data.name).name


def get_experiment_name(tracking: TrackingSettings) -> str:
    """Return `tracking.experiment`, or MLFLOW_EXPERIMENT_NAME if the setting has its default."""
    is_default = tracking.experiment == TrackingSettings().experiment
    environment_name = os.environ.get("MLFLOW_EXPERIMENT_NAME") if is_default else None
    return environment_name or tracking.experiment


def validate_tracking_names(tracking: TrackingSettings) -> None:
    """Raise `InputError` before training for a name that MLflow would reject afterwards."""
    names = {
        "experiment": tracking.experiment,
        "register": tracking.register_as,
        "alias": tracking.alias,
    }
    for key, name in names.items():
        if name is not None and not (name.strip() and len(name) <= _MAX_REGISTRY_NAME_LENGTH):
            raise InputError(
                f"tracking.{key} must have 1 to {_MAX_REGISTRY_NAME_LENGTH} characters."
            )
    if tracking.register_as and re.search(r"[/:]|^\.\.|^\.$", tracking.register_as):
        raise InputError(
            f"tracking.register cannot be {tracking.register_as!r}: an MLflow model name must not "
            "contain / or :, or start with dots."
        )
    if tracking.alias and not _VALID_ALIAS.fullmatch(tracking.alias):
        raise InputError(
            f"tracking.alias cannot be {tracking.alias!r}: MLflow allows letters, digits, - and _, "
            "and reserves latest, v1, v2, ... Try tracking.alias=champion."
        )


def _format_short_override(override: str) -> str:
    key, _, value = override.partition("=")
    if key in ("data.path", "from"):
        return Path(value).name
    if key.startswith("data.") or not _SELF_EXPLANATORY_VALUE.fullmatch(value):
        return f"{key.rpartition('.')[2]}={value}"
    return value


def _quote_override(override: str) -> str:
    key, separator, value = override.partition("=")
    return f"{key}={quote_shell_argument(value)}" if separator else override


def _to_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: str(item) for name, item in value.items()}
    return list(map(str, value)) if isinstance(value, list) else str(value)
