"""Normalization and matching of column names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from pipeline.utils.errors import InputError, format_names, suggest_nearest

UNNAMED_PREFIX = "Unnamed: "  # Followed by the column index, as in pandas.


def normalize_text(text: object) -> str:
    """Collapse whitespace, remove byte order marks and apply Unicode NFC normalization."""
    composed = unicodedata.normalize("NFC", str(text))
    return " ".join(composed.replace("\ufeff", "").split())


def get_name_key(name: str) -> str:
    """Return a key that ignores case, character width, whitespace and underscores."""
    return re.sub(r"[\s_\ufeff]", "", unicodedata.normalize("NFKC", name)).casefold()


def find_duplicate_names(names: Iterable[str]) -> list[str]:
    """Return the non-empty names that occur more than once."""
    return [name for name, count in Counter(names).items() if name and count > 1]


def make_column_names(header: Iterable[object]) -> list[str]:
    """Return a normalized name for each header cell. Raise `InputError` on duplicates."""
    names = [
        normalize_text(cell) or f"{UNNAMED_PREFIX}{index}" for index, cell in enumerate(header)
    ]
    if duplicates := find_duplicate_names(names):
        raise InputError(
            f"The header has duplicate column names: {format_names(duplicates)}. Rename them."
        )
    return names


def get_original_names(header: Iterable[object]) -> dict[str, str]:
    """Map each name that `normalize_text` changes to its spelling in the header."""
    pairs = ((normalize_text(cell), str(cell)) for cell in header)
    return {name: original for name, original in pairs if name and name != original}


def match_names(expected: Iterable[str], available: Sequence[str]) -> dict[str, str]:
    """Map expected names to available ones: exactly, or else by an unambiguous name key."""
    expected = list(expected)
    available_names = set(available)
    matches = {name: name for name in expected if name in available_names}
    if len(matches) == len(expected):
        return matches
    keys = {name: get_name_key(name) for name in available_names.difference(expected)}
    ambiguous_keys = set(find_duplicate_names(keys.values()))
    names_by_key = {key: name for name, key in keys.items() if key not in ambiguous_keys}
    for name in expected:
        if name not in matches and get_name_key(name) in names_by_key:
            matches[name] = names_by_key[get_name_key(name)]
    return matches


def find_column(name: str, columns: list[str]) -> str | None:
    """Return the column that `name` selects, by name or else by index."""
    if matches := match_names([name], columns):
        return matches[name]
    if re.fullmatch(r"-?\d+", name) and -len(columns) <= int(name) < len(columns):
        return columns[int(name)]
    return None


def resolve_columns(names: Iterable[str], columns: list[str], setting: str) -> list[str]:
    """Return the columns that `setting` selects. Raise `InputError` for an unknown name."""
    resolved = []
    for name in names:
        column = find_column(name, columns)
        if column is None:
            raise InputError(
                f"{setting} names {name!r}, which is not a column.{suggest_nearest(name, columns)} "
                f"The columns are {format_names(columns)}."
            )
        resolved.append(column)
    return resolved
