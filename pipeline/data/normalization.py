"""Normalization of category and label strings, and merging of their variants."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal

from pipeline.data.column_types import CategoricalColumn

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Chinese characters.
CJK = re.compile(f"[{UNSPACED}]")

# A variant is merged only if the canonical form is more than this many times as frequent. Forms of
# similar frequency are distinct values, like the chords CM7 and Cm7.
_MIN_FREQUENCY_RATIO = 4
_INTEGER = re.compile(r"([-+]?(?:0|[1-9]\d{0,14}))(?:[.,](0*))?")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?", re.I | re.ASCII)
_GENOTYPE = re.compile(r"(([a-z])\2)+", re.I)
_BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "是"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "否"], False),
}
_DASHES_AND_QUOTES = str.maketrans("‘’“”–—−", "''\"\"---")


def get_exact_key(value: str) -> str:
    """Return a key that ignores only typography: 1 or 1.0, character width, curly quotes."""
    value = unicodedata.normalize("NFKC", value).translate(_DASHES_AND_QUOTES)
    integer = _INTEGER.fullmatch(value)
    may_be_thousands = integer is not None and integer[2] == "000" and int(integer[1]) != 0
    return str(int(integer[1])) if integer and not may_be_thousands else value


def _get_unpunctuated_key(value: str) -> str:
    """Return a key that also ignores a trailing period and enclosing single quotes."""
    value = get_exact_key(value)
    if len(value) > 2 and value[0] == value[-1] == "'":
        value = value[1:-1]
    return get_exact_key(value.removesuffix(".") or value)


def get_normalized_key(value: str) -> str:
    """Return a key that ignores typography, enclosing punctuation and case, with 1.000 as 1."""
    value = _get_unpunctuated_key(value).casefold()
    integer = _INTEGER.fullmatch(value)
    return str(int(integer[1])) if integer else value


def _get_numeric_key(value: str) -> str:
    """Return a key that is equal for numerically equal codes: 01234 and 1234, 1.10 and 1.1."""
    return str(Decimal(value).normalize()) if _NUMBER.fullmatch(value) else value


def parse_boolean(value: str) -> bool | None:
    """Return the truth value that `value` spells, or None."""
    return _BOOLEANS.get(get_normalized_key(value))


def _group_by_key(values: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    """Return the groups of two or more values with an equal key, each in input order."""
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return [group for group in groups.values() if len(group) > 1]


def merge_variants(column: CategoricalColumn) -> tuple[CategoricalColumn, dict[str, str]]:
    """Replace rare variants by their canonical form. Also return {variant: canonical form}."""
    column, typographic = _merge_groups(column, _group_by_frequency(column, get_exact_key))
    groups = _group_by_frequency(column, get_normalized_key)
    counts = column.count_values()
    are_rare = all(_MIN_FREQUENCY_RATIO * counts[group[1]] < counts[group[0]] for group in groups)
    are_genotypes = all(_GENOTYPE.fullmatch(group[0]) for group in groups)  # AA, Aa and a rare aa.
    if not are_rare or are_genotypes:
        return column, typographic
    column, rare = _merge_groups(column, groups)
    return column, typographic | rare


def _group_by_frequency(column: CategoricalColumn, key: Callable[[str], str]) -> list[list[str]]:
    """Group the column's values by `key`, with the most frequent first in each group."""
    counts = column.count_values()
    return _group_by_key(sorted(counts, key=lambda value: -counts[value]), key)


def _merge_groups(
    column: CategoricalColumn, groups: list[list[str]]
) -> tuple[CategoricalColumn, dict[str, str]]:
    mapping = {variant: canonical for canonical, *variants in groups for variant in variants}
    if not mapping:
        return column, {}
    return column.rename_values([mapping.get(value, value) for value in column.values]), mapping


def find_similar_values(values: list[str]) -> list[list[str]]:
    """Return the groups of values that have an equal normalized key."""
    return _group_by_key(values, get_normalized_key)


def has_numerically_equal_values(values: list[str]) -> bool:
    """Return whether two values are equal as numbers, like the codes 01 and 1."""
    return bool(_group_by_key(values, _get_numeric_key))


def find_indices(values: list[str], categories: list[str]) -> list[int]:
    """Return the index of each value in `categories`, or -1 if it has no unambiguous match.

    A value without an exact match is compared by increasingly permissive keys.
    """
    exact_indices = {category: index for index, category in enumerate(categories)}
    indices = [exact_indices.get(value, -1) for value in values]
    keys: list[Callable[[str], object]] = [
        _get_unpunctuated_key,
        get_normalized_key,
        _get_numeric_key,
    ]
    if len(categories) <= 2 and None not in map(parse_boolean, categories):
        keys.append(parse_boolean)
    for get_key in keys:
        if -1 not in indices:
            break
        indices_by_key: dict[object, int] = {}
        for index, key in enumerate(map(get_key, categories)):
            indices_by_key[key] = -1 if key in indices_by_key else index
        indices = [
            index if index >= 0 else indices_by_key.get(get_key(value), -1)
            for value, index in zip(values, indices, strict=True)
        ]
    return indices


def count_unknown_values(column: CategoricalColumn, expected: list[str]) -> dict[str, int]:
    """Count the values of `column` that match none of `expected`, in any spelling."""
    pairs = zip(column.count_values().items(), find_indices(column.values, expected), strict=True)
    return {value: count for (value, count), index in pairs if index < 0 and count}
