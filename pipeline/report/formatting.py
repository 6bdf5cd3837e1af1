"""Formatting of names and numbers for display."""

import math
import unicodedata
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

import pandas as pd

from pipeline.artifacts.records.run import SplitSummary
from pipeline.metrics.registry import METRICS
lazy from pipeline.tasks.registry import TASKS

STRATEGY_NAMES = {"ovo": "one-vs-one", "ovr": "one-vs-rest"}
_MAX_CELL_LENGTH = 120  # Characters: two lines of a table.
_CONTEXT_LENGTH = 2  # Characters shown before the first difference between two names.


def format_value(value: Any, format_spec: str = "") -> str:
    """Format a table cell: a missing value as a dash, a string truncated, a number by the spec."""
    if value is None or pd.isna(value):
        return "–"
    if isinstance(value, str):
        return value if len(value) <= _MAX_CELL_LENGTH else f"{value[: _MAX_CELL_LENGTH - 1]}…"
    default_spec = "," if isinstance(value, int) else ",.6g"
    return format(value, format_spec or default_spec)


def format_number(value: float) -> str:
    """Format with three significant digits, or as an integer where that is easier to read."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def truncate(name: object, width: int = 28) -> str:
    """Truncate in the middle, as names often differ at the end. A wide character counts twice."""
    text = str(name)
    wide_count = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    max_length = width * len(text) // max(1, len(text) + wide_count)
    if len(text) <= max_length:
        return text
    tail_length = max_length // 2
    return f"{text[: max_length - tail_length - 1]}…{text[-tail_length:]}"


def truncate_distinct(names: Iterable[object], width: int = 28) -> list[str]:
    """Truncate each name. Those that would collide start near their first difference."""
    truncated = [(str(name), truncate(name, width)) for name in names]
    labels = []
    for text, label in truncated:
        colliding = [other for other, other_label in truncated if other_label == label]
        prefix_length = _get_common_prefix_length(colliding)
        if prefix_length < len(text):
            label = "…" + truncate(text[max(0, prefix_length - _CONTEXT_LENGTH) :], width)
        labels.append(label)
    return labels


def _get_common_prefix_length(texts: list[str]) -> int:
    is_equal = (len(set(characters)) == 1 for characters in zip(*texts, strict=False))
    return sum(takewhile(bool, is_equal))


def format_percent(fraction: float | None) -> str:
    """Format as a percentage, with enough digits that a small fraction does not round to 0."""
    return "–" if fraction is None else f"{float(f'{100 * fraction:.2g}'):g}%"


def format_score(score: float | None, metric: str) -> str:
    """Format a score as the verdict does, or as a dash if it is undefined."""
    return "–" if score is None or math.isnan(score) else METRICS[metric].format(score)


def format_signed(value: float, magnitude: float) -> str:
    """Format with a sign, and with the decimals that give `magnitude` three significant digits."""
    decimals = max(0, 2 - math.floor(math.log10(magnitude or 1)))
    return f"{value:+z,.{decimals}f}"


def describe_output(split: SplitSummary) -> str:
    """Return the name of the one value that the SHAP values of a non-multiclass model sum to."""
    name = truncate(split.positive_class or split.target, 24)
    return TASKS[split.task].output_name.format(name=name)
