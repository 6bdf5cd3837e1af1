"""Lookup and validation of YAML config files: the user's conf/, then the package's."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
lazy from omegaconf import OmegaConf  # `dvc repro` with nothing to do is spared it.

from pipeline.config import override_parser
from pipeline.config.schema import flatten_config, get_setting_fields
from pipeline.utils import paths
from pipeline.utils.errors import InputError

USER_CONFIG_DIRECTORY = Path("conf")
PRIMARY_CONFIG = "config.yaml"
_KEYS_WITH_NUMERIC_VALUES = ("class_weight", "cost")
_AMBIGUOUS_SCALAR = re.compile(r"[-+.]?[\w.][\w.:+-]*", re.ASCII)  # May be a number or a boolean.


def get_packaged_config_directory() -> Path:
    """Return the package's conf/, whose groups and presets a user's conf/ inherits."""
    return paths.get_template_directory() / "conf"


def get_search_path() -> list[Path]:
    """Return the config directories, in order of precedence."""
    has_known_entry = any(
        (USER_CONFIG_DIRECTORY / entry.name).exists()
        for entry in get_packaged_config_directory().iterdir()
    )
    return (
        [USER_CONFIG_DIRECTORY, get_packaged_config_directory()]
        if has_known_entry and not is_foreign()
        else [get_packaged_config_directory()]
    )


def find_primary_config() -> Path | None:
    """Return the effective config.yaml, or None if the user's conf/ has only presets."""
    path = get_search_path()[0] / PRIMARY_CONFIG
    return path if path.is_file() else None


def is_foreign() -> bool:
    """Return whether conf/ belongs to another program: most of its keys are not our settings."""
    if not (USER_CONFIG_DIRECTORY / PRIMARY_CONFIG).is_file():
        return False
    keys = flatten_config(_read_mapping(USER_CONFIG_DIRECTORY / PRIMARY_CONFIG)).keys() - {
        "defaults"
    }
    return len(keys - get_setting_fields().keys()) > len(keys & get_setting_fields().keys())


def list_config_groups() -> dict[str, list[str]]:
    """Return the choices of each config group, such as `tune`."""
    choices_by_group: dict[str, set[str]] = {}
    for directory in get_search_path():
        for file in directory.glob("*/*.yaml"):
            choices_by_group.setdefault(file.parent.name, set()).add(file.stem)
    return {group: sorted(choices) for group, choices in choices_by_group.items()}


def get_default_groups(primary_config: Path) -> set[str]:
    """Return the groups in the defaults list of a config.yaml."""
    entries = _read_mapping(primary_config).get("defaults") or []
    return {group.split()[-1] for entry in entries if isinstance(entry, dict) for group in entry}


def read_config_texts() -> dict[str, str]:
    """Return the text of each file in the first config directory, by relative path."""
    directory = get_search_path()[0]
    return {
        path.relative_to(directory).as_posix(): _read_text(path)
        for path in directory.rglob("*.yaml")
    }


def validate_yaml_strings() -> None:
    """Reject unquoted names that YAML 1.1 converts, such as `no` to False and `010` to 8."""
    directory = get_search_path()[0]
    for name, text in read_config_texts().items():
        try:
            nodes = list(_iter_unquoted_names(yaml.compose(text), is_name=False))
        except yaml.YAMLError as error:
            raise _make_yaml_error(directory / name, error) from None
        for node in nodes:
            _validate_unquoted_name(node, directory / name)


def _iter_unquoted_names(node: yaml.Node | None, is_name: bool) -> Iterator[yaml.ScalarNode]:
    if isinstance(node, yaml.ScalarNode) and is_name and node.style is None:
        yield node
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _iter_unquoted_names(item, is_name)
    elif isinstance(node, yaml.MappingNode):
        name_keys = {
            key.rpartition(".")[2]
            for key in get_setting_fields()
            if override_parser.get_value_syntax(key)
        }
        for key, value in node.value:
            yield from _iter_unquoted_names(key, is_name)
            if key.value in _KEYS_WITH_NUMERIC_VALUES and isinstance(value, yaml.MappingNode):
                for name, _weight in value.value:
                    yield from _iter_unquoted_names(name, is_name=True)
            else:
                yield from _iter_unquoted_names(value, is_name or str(key.value) in name_keys)


def _validate_unquoted_name(node: yaml.ScalarNode, path: Path) -> None:
    literal = node.value
    if not _AMBIGUOUS_SCALAR.fullmatch(literal):
        return
    parsed = OmegaConf.create(f"- {literal}")[0]
    if isinstance(parsed, int | float) and str(parsed).lower() != literal.lower():
        raise InputError(
            f"{path}, line {node.start_mark.line + 1}: YAML reads {literal} as {parsed}. "
            f'Put it in quotes: "{literal}"'
        )


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8. Save it as UTF-8.") from None


def _read_mapping(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(_read_text(path)) or {}
    except yaml.YAMLError as error:
        raise _make_yaml_error(path, error) from None
    if not isinstance(values, dict):
        raise _make_yaml_error(path, "expected a mapping of key: value")
    return values


def _make_yaml_error(path: Path, cause: object) -> InputError:
    return InputError(f"{path} cannot be read: {' '.join(str(cause).split())}")
