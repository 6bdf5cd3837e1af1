"""Parsing of command-line overrides, `key=value`.

Values that name files, columns or classes are parsed literally, because Hydra's grammar rejects
Chinese, brackets and other characters of names, and converts `2024` to a number. Quoted text is a
string, in which a doubled quote is an escaped quote.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from pipeline.config.fields import ValueSyntax
from pipeline.config.schema import get_setting_fields
from pipeline.utils.errors import InputError, suggest_nearest

_QUOTED = r""""(?:[^"]|"")*"|'(?:[^']|'')*'"""
_ITEM = re.compile(rf"\s*(?:{_QUOTED})\s*(?=,|\Z)|[^,]+")
_PAIR = re.compile(rf"(\s*(?:{_QUOTED})\s*|[^,]+?):(\s*(?:{_QUOTED})\s*|[^,:]+)(?:,|\Z)")
_BRACKETED = rf"\[(?:{_QUOTED}|[^\"'])*?\]|\{{(?:{_QUOTED}|[^\"'])*?\}}|\[.*?\]|\{{.*?\}}"
_SWEEP_VALUE = re.compile(rf"(?:\s*(?:{_QUOTED})\s*|{_BRACKETED})(?=,|\Z)|(?:\$\{{.*?\}}|[^,])+")
_INTERPOLATION = re.compile(r"(\\*)\$\{([^{}]*\})?")
_RESOLVERS = ("now:", "oc.")


def get_value_syntax(key: str) -> ValueSyntax | None:
    """Return the syntax of the value of `key`, or None if Hydra's grammar parses it."""
    setting = ".".join(key.split(".")[:2])
    metadata = get_setting_fields()[setting].metadata if setting in get_setting_fields() else []
    syntax = next((marker for marker in metadata if isinstance(marker, ValueSyntax)), None)
    if key == setting:
        return syntax
    # One entry of a mapping, as in data.kinds.zip.
    return ValueSyntax.NAME if syntax is ValueSyntax.MAPPING else None


def parse_value(key: str, text: str) -> Any:
    """Parse the value of a key that has a `ValueSyntax`. Interpolations stay unresolved."""
    syntax = get_value_syntax(key)
    if text in ("null", ""):
        return None
    in_brackets = text.startswith("[") and text.endswith("]")
    items = _ITEM.findall(text[1:-1] if in_brackets else text)
    if syntax is ValueSyntax.LIST or (
        syntax is ValueSyntax.NAME_OR_LIST and in_brackets and len(items) > 1
    ):
        return [_parse_string(item.strip()) for item in items]
    if syntax is ValueSyntax.MAPPING and text.startswith("{") and text.endswith("}"):
        return _parse_mapping(key, text)
    return _parse_string(text)


def split_sweep_values(text: str) -> list[str]:
    """Split a multirun's value at the commas outside quotes and brackets."""
    return _SWEEP_VALUE.findall(text) or [text]


def unquote(text: str) -> str:
    """Remove the enclosing quotes, if any, and unescape doubled ones."""
    if not re.fullmatch(_QUOTED, text):
        return text
    quote = text[0]
    return text[1:-1].replace(quote * 2, quote)


def escape_interpolation(value: Any) -> Any:
    """Escape all strings in `value`, so that OmegaConf interpolates nothing."""
    if isinstance(value, dict):
        return {name: escape_interpolation(item) for name, item in value.items()}
    if isinstance(value, list):
        return [escape_interpolation(item) for item in value]
    return (
        _escape_string(value, is_reference=lambda content: False)
        if isinstance(value, str)
        else value
    )


def _parse_mapping(key: str, text: str) -> dict[str, str]:
    content = text[1:-1]
    if _PAIR.sub("", content).strip():
        raise InputError(f"{key} cannot be {text!r}: it should look like {{name: value}}.")
    return {
        unquote(name.strip()): _parse_string(item.strip()) for name, item in _PAIR.findall(content)
    }


def _parse_string(text: str) -> str:
    """Parse a string. An unquoted ${KEY} refers to a setting; any other ${ is literal."""
    if re.fullmatch(_QUOTED, text):
        return escape_interpolation(unquote(text))
    return _escape_string(
        text,
        is_reference=lambda content: (
            content in get_setting_fields() or content.startswith(_RESOLVERS)
        ),
    )


def _escape_string(text: str, is_reference: Callable[[str], bool]) -> str:
    def escape(match: re.Match[str]) -> str:
        backslashes, rest = match.groups("")
        marker = "" if is_reference(rest.removesuffix("}")) else "\\"
        return f"{backslashes * 2}{marker}${{{rest}"

    return _INTERPOLATION.sub(escape, text)


# Prefixes of Hydra's own keys, and their equivalents here.
_HYDRA_EQUIVALENTS = {
    "hydra.run.dir": "out=DIRECTORY",
    "hydra.sweep.": "out=DIRECTORY",
    "hydra.mode": "-m",
    "hydra.job.name": "tracking.experiment=NAME",
    "hydra/launcher": "compute.jobs=N or compute=dask",
    "hydra.launcher": "compute.jobs=N or compute=dask",
    "hydra/sweeper": "tune=tpe",
    "hydra.sweeper": "tune=tpe",
    "hydra.verbose": "python -X dev -m pipeline",
}


def split_override(override: str) -> tuple[str, str]:
    """Return the key, without Hydra's leading +, and the unparsed value."""
    key, equals, value = override.partition("=")
    key = key.lstrip("+")
    if key.startswith("~"):
        raise InputError(f"A setting cannot be removed. To leave it empty, write {key[1:]}=null.")
    for prefix, equivalent in _HYDRA_EQUIVALENTS.items():
        if key.startswith(prefix):
            raise InputError(f"{key} has no effect here. Use {equivalent} instead.")
    if not equals:
        raise InputError(
            f"{override!r} is not key=value. Put quotes around a value with spaces, and none "
            "around "
            "the = sign."
        )
    return key, value


def parse_options(
    arguments: list[str], required: Sequence[str], optional: Sequence[str]
) -> dict[str, str]:
    """Parse the `key=value` arguments of a command that has its own keys."""
    allowed = [*required, *optional]
    options = {key: unquote(value) for key, value in map(split_override, arguments)}
    for key in options:
        if key not in allowed:
            raise InputError(
                f"This command has no key {key!r}.{suggest_nearest(key, allowed)} It takes "
                f"{', '.join(allowed)}."
            )
    missing = [f"{key}=..." for key in required if not options.get(key)]
    if missing:
        raise InputError(f"This command needs {' and '.join(missing)}")
    return options


def parse_boolean_option(options: dict[str, str], key: str) -> bool | None:
    """Return the value of a boolean option, or None if it is absent."""
    if key not in options:
        return None
    if options[key].lower() not in ("true", "false"):
        raise InputError(f"{key} cannot be {options[key]!r}: it should be true or false.")
    return options[key].lower() == "true"
