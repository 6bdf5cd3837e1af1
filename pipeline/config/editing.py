"""Editing of the defaults in a copy of the package's conf/, with its comments preserved."""

import io
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from pipeline.config import config_files, override_parser
from pipeline.config.compose import compose_config
from pipeline.config.defaults import GROUP_KEYS
from pipeline.config.override_parser import split_override
from pipeline.config.schema import flatten_config
from pipeline.utils.errors import InputError

_LINE_WIDTH = 200  # In characters. Large enough that no line is folded.


def render_edited_config(overrides: Sequence[str]) -> dict[str, str]:
    """Return the text of each file by its path in conf/, with `overrides` applied."""
    values = flatten_config(compose_config(overrides))
    override_texts = dict(map(split_override, overrides))
    groups = config_files.list_config_groups()
    group_choices = {
        key: override_parser.unquote(text) for key, text in override_texts.items() if key in groups
    }
    group_choices = {group: choice for group, choice in group_choices.items() if choice != "null"}
    texts = config_files.read_config_texts()
    yaml = _make_round_trip_yaml()
    # A preset takes precedence, so an override of one of its keys must be written to it.
    preset = (
        [f"experiment/{group_choices['experiment']}.yaml"] if "experiment" in group_choices else []
    )
    documents = {name: yaml.load(texts[name]) for name in [*preset, config_files.PRIMARY_CONFIG]}
    for entry in documents[config_files.PRIMARY_CONFIG]["defaults"]:
        if isinstance(entry, dict):
            entry.update({group: group_choices[group] for group in entry if group in group_choices})
    for key in override_texts.keys() - groups.keys():
        setting = ".".join(key.split(".")[:2])
        _set_value(list(documents.values()), setting, values[setting])
    for name, document in documents.items():
        buffer = io.StringIO()
        yaml.dump(document, buffer)
        texts[name] = buffer.getvalue()
    return texts


def _make_round_trip_yaml() -> YAML:
    yaml = YAML()
    yaml.width = _LINE_WIDTH
    yaml.preserve_quotes = True
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml


def _set_value(documents: list[Any], key: str, value: Any) -> None:
    """Set `key` in the first document that has it."""
    section, _, name = key.rpartition(".")
    if key in GROUP_KEYS:
        raise InputError(f"Set {key} through its group, as in {section}={value}.")
    sections = [document.get(section, {}) if section else document for document in documents]
    next(mapping for mapping in sections if name in mapping)[name] = _quote_strings(
        override_parser.escape_interpolation(value)
    )


def _quote_strings(value: Any) -> Any:
    """Quote all strings, since Hydra and DVC parse an unquoted `no` or `010` differently."""
    if isinstance(value, str):
        return DoubleQuotedScalarString(value)
    flow: CommentedSeq | CommentedMap
    if isinstance(value, list):
        flow = CommentedSeq(map(_quote_strings, value))
    elif isinstance(value, dict):
        flow = CommentedMap(
            {_quote_strings(name): _quote_strings(item) for name, item in value.items()}
        )
    else:
        return value
    flow.fa.set_flow_style()
    return flow
