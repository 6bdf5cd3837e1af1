"""Atomic file writes, and JSON, YAML and CSV I/O that is safe from formula injection."""

import json
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import yaml
lazy import pandas as pd
lazy from ruamel.yaml import YAML, YAMLError  # Not a dependency of a served model.

from pipeline.utils.errors import InputError

# A spreadsheet evaluates text with these prefixes, other than a number, as a formula.
_FORMULA = re.compile(r"'*(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$|[-+]$)[-+=@\t\r]")


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block raises no exception."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically, with LF line endings on every platform."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    """Write JSON, converting NumPy values to Python's and non-finite numbers to null."""
    write_text(path, json.dumps(_to_json_value(value), ensure_ascii=False, indent=2) + "\n")


def _to_json_value(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def make_corrupt_file_error(path: Path, cause: object) -> InputError:
    """Return the error for one of our own files that cannot be read back."""
    first_line = str(cause).partition("\n")[0]
    return InputError(
        f"{path} is damaged ({first_line}). Restore it from a copy, or rerun in another directory."
    )


def read_json(path: Path) -> Any:
    """Read a JSON file, or raise `InputError` if it is corrupt."""
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise make_corrupt_file_error(path, error) from None


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a mapping as YAML 1.2, the version that DVC writes."""
    try:
        values = YAML(typ="safe", pure=True).load(path.read_text(encoding="utf-8"))
    except (YAMLError, ValueError, FileNotFoundError) as error:
        raise make_corrupt_file_error(path, error) from None
    if not isinstance(values, dict):
        raise make_corrupt_file_error(path, "expected a mapping of settings")
    return values


class _Dumper(yaml.SafeDumper):
    """Also quotes strings that only YAML 1.2 parses as numbers, such as 1e3 and 0o7."""


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+.]?\d[\d._eo+-]*$", re.IGNORECASE), None
)


def format_yaml(value: Any) -> str:
    """Return YAML that versions 1.1 and 1.2 parse identically."""
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False)


def write_csv(table: pd.DataFrame, target: Path | IO[str], header: bool = True) -> None:
    """Write a table without its index, prefixing spreadsheet formulas with an apostrophe."""
    _map_strings(table, _escape_formula).to_csv(
        target, index=False, header=header, lineterminator="\n"
    )


def read_csv(
    path: Path, string_columns: tuple[str, ...], only: list[str] | None = None
) -> pd.DataFrame:
    """Read a file of `write_csv`, optionally `only` some columns. `string_columns` stay strings."""
    try:
        table = pd.read_csv(
            path,
            usecols=only,
            dtype=dict.fromkeys(string_columns, str),
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except ValueError as error:
        raise make_corrupt_file_error(path, error) from None
    return _map_strings(table, _unescape_formula)


def _escape_formula(text: Any) -> Any:
    return f"'{text}" if isinstance(text, str) and _FORMULA.match(text) else text


def _unescape_formula(text: Any) -> Any:
    is_escaped = isinstance(text, str) and text.startswith("'") and _FORMULA.match(text)
    return text[1:] if is_escaped else text


def _map_strings(table: pd.DataFrame, transform: Callable[[Any], Any]) -> pd.DataFrame:
    """Return a copy with `transform` applied to the header and the string columns."""
    table = table.set_axis([transform(name) for name in table.columns], axis=1)
    for index, dtype in enumerate(table.dtypes):
        if dtype.kind != "O":
            continue
        column = table.iloc[:, index]
        if any(transform(value) != value for value in column.unique() if isinstance(value, str)):
            table.isetitem(index, column.map(transform))
    return table
