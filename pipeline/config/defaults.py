"""The default settings, as a nested dict and as the commented conf/config.yaml."""

import json
from typing import Any

from pipeline.config import config_files
from pipeline.config.schema import get_setting_fields

# These are set by choosing a file of their group, as in tune=grid.
GROUP_KEYS = ("data.name", "tune.strategy", "compute.backend")
_HEADER = "# Every setting, with its default. Override one with key=value, or edit your copy."


def get_defaults() -> dict[str, Any]:
    """Return the defaults by section. An empty mapping is None, so that Hydra accepts new keys."""
    values: dict[str, Any] = {}
    for key, field in get_setting_fields().items():
        section, _, name = key.rpartition(".")
        target = values.setdefault(section, {}) if section else values
        target[name] = None if field.default == {} else field.default
    return values


def merge_with_defaults(values: dict[str, Any]) -> dict[str, Any]:
    """Return `values`, with the default of each missing key."""
    return merge_configs(get_defaults(), values)


def merge_configs(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Merge nested settings key by key. An empty section in `overrides` changes nothing."""
    merged = dict(base)
    for name, value in overrides.items():
        is_section = isinstance(base.get(name), dict) and isinstance(value, dict | None)
        merged[name] = base[name] | (value or {}) if is_section else value
    return merged


def render_default_config() -> str:
    """Return conf/config.yaml. It lists every key, since `dvc exp run -S` sets only listed ones."""
    lines = [_HEADER, "defaults:", "  - _self_"]
    for key in GROUP_KEYS:
        group = key.partition(".")[0]
        lines.append(f"  - {group}: {get_setting_fields()[key].default} # {_format_choices(group)}")
    lines += [f"  - experiment: null # {_format_choices('experiment')}", ""]
    for name, value in get_defaults().items():
        if not isinstance(value, dict):
            lines.append(_format_line(name, value))
            continue
        lines += ["", f"{name}:"]
        for field_name, default in value.items():
            if f"{name}.{field_name}" not in GROUP_KEYS:
                lines.append(f"  {_format_line(f'{name}.{field_name}', default)}")
    return "\n".join(lines) + "\n"


def _format_choices(group: str) -> str:
    return ", ".join(
        sorted(
            file.stem
            for file in (config_files.get_packaged_config_directory() / group).glob("*.yaml")
        )
    )


def _format_line(key: str, default: Any) -> str:
    text = default if isinstance(default, str) else json.dumps(default)
    return f"{key.rpartition('.')[2]}: {text} # {get_setting_fields()[key].description}"
