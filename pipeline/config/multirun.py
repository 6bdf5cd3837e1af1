"""Expansion of a multirun's sweeps into the overrides of each run."""

import glob
import re
from collections.abc import Sequence
from itertools import product
from typing import Any, Literal, get_args, get_origin

from hydra.core.override_parser.types import Glob

from pipeline.config import config_files, override_parser
from pipeline.config.compose import parse_hydra_value
from pipeline.config.override_parser import split_override
from pipeline.config.schema import get_setting_fields
from pipeline.utils.errors import InputError
from pipeline.utils.shell_quoting import format_override_value

_FILE_KEYS = ("data.path", "data.test_path")


def expand_sweep(overrides: Sequence[str]) -> list[list[str]]:
    """Return one list of overrides for each combination of the swept values."""
    axes = []
    for key, text in map(split_override, overrides):
        is_literal = override_parser.get_value_syntax(key) or key == "from"
        values = _expand_names(key, text) if is_literal else _expand_hydra_sweep(key, text)
        if not values:
            raise InputError(f"{key}={text} gives no value. List the values, as in {key}=a,b.")
        axes.append([f"{key}={value}" for value in values])
    return [list(combination) for combination in product(*axes)]


def _expand_names(key: str, text: str) -> list[str]:
    function, _, arguments = text.removesuffix(")").partition("(")
    if not text.endswith(")"):
        return override_parser.split_sweep_values(text)
    if function == "choice":
        return [value.strip() for value in override_parser.split_sweep_values(arguments)]
    if function == "glob" and key in (*_FILE_KEYS, "from"):
        return [
            format_override_value(path)
            for path in sorted(glob.glob(override_parser.unquote(arguments)))
        ]
    # range(km) may be a column name.
    if function == "glob" or re.fullmatch(r"range\([-\d, .]+\)", text):
        return _expand_hydra_sweep(key, text)
    return override_parser.split_sweep_values(text)


def _expand_hydra_sweep(key: str, text: str) -> list[str]:
    parsed = parse_hydra_value(key, text)
    pattern = parsed.value()
    if isinstance(pattern, Glob):
        return pattern.filter(_list_choices(key))
    if parsed.is_interval_sweep():
        raise InputError(f"{key} needs enumerable values, as in {key}=range(1,5).")
    return list(parsed.sweep_string_iterator()) if parsed.is_sweep_override() else [text]


def _list_choices(key: str) -> list[str]:
    """Return the allowed values of `key`, if they are enumerable."""
    if key in get_setting_fields():
        return _list_literals(get_setting_fields()[key].annotation)
    return config_files.list_config_groups().get(key, [])


def _list_literals(annotation: Any) -> list[str]:
    if annotation is bool:
        return ["false", "true"]
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    if get_origin(annotation) in (dict, list):
        return []
    return [value for argument in get_args(annotation) for value in _list_literals(argument)]
