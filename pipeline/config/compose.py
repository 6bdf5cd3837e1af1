"""Composition of a run's settings: the defaults, then conf/, then the command-line overrides."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from pipeline.config import config_files, override_parser
from pipeline.config.defaults import get_defaults, merge_configs
from pipeline.config.override_parser import split_override
from pipeline.config.schema import Settings, format_unknown_key_error, get_setting_fields
from pipeline.utils.errors import InputError, format_names, suggest_nearest


def compose_config(overrides: Sequence[str], start: Settings | None = None) -> dict[str, Any]:
    """Return validated, nested values for `Settings.parse`.

    Args:
        overrides: Strings of the form `key=value`.
        start: The settings to apply them to, instead of conf/config.yaml.
    """
    groups = config_files.list_config_groups()
    pairs = [split_override(override) for override in overrides]
    group_choices = {
        key: _parse_group_choice(key, text, groups[key]) for key, text in pairs if key in groups
    }
    changes = [(key, _parse_setting_value(key, text)) for key, text in pairs if key not in groups]
    config_files.validate_yaml_strings()
    base = override_parser.escape_interpolation(start.to_dict()) if start else get_defaults()
    try:
        values = merge_configs(
            base,
            _compose_files(group_choices, None if start else config_files.find_primary_config()),
        )
        for key, value in changes:
            _set_value(values, key, value)
        resolved: Any = OmegaConf.to_container(OmegaConf.create(values), resolve=True)
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        cause = " ".join(str(error).partition("\n\n")[0].split())
        raise InputError(f"The settings cannot be composed: {cause}") from None
    Settings.parse(resolved)
    return resolved


def parse_hydra_value(key: str, text: str) -> Override:
    """Parse a number, list, choice or sweep with Hydra's grammar. Names need `parse_value`."""
    try:
        return OverridesParser.create().parse_override(f"{key}={text}")
    except HydraException:
        raise InputError(
            f"{key} cannot be {text!r}. Write a list as [1,2], in quotes if it has spaces."
        ) from None


def _parse_group_choice(group: str, text: str, choices: list[str]) -> str:
    choice = override_parser.unquote(text)
    if choice in choices or (group, choice) == ("experiment", "null"):
        return choice
    if "," in choice or choice.startswith(("glob(", "choice(")):
        raise InputError(f"{group} has several values. Add -m for a multirun.")
    path_hint = " For your own file, set data.path." if group == "data" else ""
    raise InputError(
        f"{group} cannot be {choice!r}.{suggest_nearest(choice, choices)} The choices are "
        f"{format_names(choices)}.{path_hint}"
    )


def _parse_setting_value(key: str, text: str) -> Any:
    if override_parser.get_value_syntax(key):
        return override_parser.parse_value(key, text)
    if key not in get_setting_fields():
        raise InputError(format_unknown_key_error(key))
    parsed = parse_hydra_value(key, text)
    if parsed.is_sweep_override():
        raise InputError(
            f"{key} has several values. Write {key}=[{text}] for a list, or add -m for a multirun."
        )
    return parsed.value()


def _compose_files(group_choices: dict[str, str], primary_config: Path | None) -> dict[str, Any]:
    """Return Hydra's composition of conf/ and the chosen group files, unresolved."""
    default_groups = config_files.get_default_groups(primary_config) if primary_config else set()
    overrides = [
        f"hydra.searchpath=[{_quote(f'file://{config_files.get_packaged_config_directory()}')}]"
    ]
    for group, choice in group_choices.items():
        if choice != "null":
            overrides.append(f"{'' if group in default_groups else '+'}{group}={_quote(choice)}")
        elif group in default_groups:
            overrides.append(f"~{group}")
    with hydra.initialize_config_dir(
        str(config_files.get_search_path()[0].resolve()), version_base="1.3"
    ):
        composed = hydra.compose(primary_config.name if primary_config else None, overrides)
    values: Any = OmegaConf.to_container(composed)
    return values


def _quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _set_value(values: dict[str, Any], key: str, value: Any) -> None:
    *path, leaf = key.split(".", 2)  # A mapping key may contain dots, as in data.kinds.zip.code.
    for name in path:
        section = values.get(name)
        values[name] = dict(section) if isinstance(section, dict) else {}
        values = values[name]
    values[leaf] = value
