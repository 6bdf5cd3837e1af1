"""Parsing of class labels: relabeling, normalization, the list of classes, and encoding."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from pipeline.config.schema import DataSettings
from pipeline.data.column_types import CategoricalColumn, to_categorical
from pipeline.data.normalization import (
    count_unknown_values,
    find_indices,
    find_similar_values,
    get_exact_key,
    merge_variants,
)
from pipeline.data.number_parsing import parse_plain_numbers
from pipeline.data.schema import Schema
from pipeline.data.target import Target
from pipeline.data.target_parser import ParsedTarget
from pipeline.io.column_names import normalize_text
from pipeline.io.size_limits import MAX_CLASSES, check_limit
from pipeline.io.tokens import MISSING_STRINGS
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError, format_names, suggest_nearest

_MISSING_LABELS = MISSING_STRINGS - {"none"}  # Beside 1 and 2, None is likely a class.
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}
# A target that exceeds these limits is more likely continuous, or an identifier.
_MAX_SMALL_CLASSES = 20
_MIN_ROWS_PER_CLASS = 10
_MAX_FLOAT_CLASSES = 20
_MAX_INTEGER_CLASSES = 50
_MIN_NUMERIC_FRACTION = 0.9


class NonCategoricalTargetError(InputError):
    """The target has too many distinct values to be a set of classes."""


class LabelParser:
    """The `TargetParser` of classification."""

    requires_target = True

    def parse_training(
        self, cells: pa.Table, settings: DataSettings, is_verbatim: bool
    ) -> ParsedTarget:
        """Infer the classes, and encode the labels as class indices."""
        labels, notes = read_labels(cells, cells.column_names, settings, is_verbatim)
        classes = _infer_classes(labels, ", ".join(cells.column_names), settings)
        y = _encode_labels(labels, classes, settings)
        return ParsedTarget(Target.from_class_indices(y), y >= 0, classes, notes)

    def parse_test(self, cells: pa.Table, schema: Schema, settings: DataSettings) -> ParsedTarget:
        """Encode the labels as indices into the classes, allowing for spelling variants."""
        classes = schema.classes
        labels, _ = read_labels(cells, cells.column_names, settings, as_written=True)
        indices = dict(zip(labels.values, find_indices(labels.values, classes), strict=True))
        markers = find_missing_labels(labels.values)
        labels = labels.mask_values(marker for marker in markers if indices[marker] < 0)
        y = _encode_labels(labels, classes, settings)
        if not labels.values:
            raise InputError(f"The target {format_names(cells.column_names)} has no labels.")
        notes = []
        if variants := [value for value in labels.values if value not in classes]:
            matches = _format_merged_labels({value: classes[indices[value]] for value in variants})
            notes.append(f"Labels were matched to training classes: {matches}. See data.relabel.")
        return ParsedTarget(Target.from_class_indices(y), y >= 0, classes, notes)

    def parse_production(
        self, cells: pa.Table, schema: Schema, settings: DataSettings
    ) -> tuple[Array, dict[str, int]]:
        """Return class indices, NaN for a missing or unknown label, and count the latter."""
        labels, _ = read_labels(cells, cells.column_names, settings, as_written=True)
        y = labels.broadcast(find_indices(labels.values, schema.classes), -1)
        expected = [*schema.classes, *find_missing_labels(labels.values)]
        return np.where(y < 0, np.nan, y), count_unknown_values(labels, expected)

    def validate_settings(self, tables: Sequence[pa.Table], settings: DataSettings) -> None:
        """Raise if a name in `data.relabel` or `data.drop_classes` matches no label."""
        columns = [_read_raw_labels(table, table.column_names) for table in tables]
        labels = list(dict.fromkeys(value for column in columns for value in column.values))
        for setting, names, candidates in (
            ("data.relabel", settings.relabel, [*labels, ""]),
            ("data.drop_classes", settings.drop_classes, [*labels, *settings.relabel.values()]),
        ):
            keys = set(map(_get_label_key, candidates))
            for name in names:
                if _get_label_key(name) not in keys:
                    raise _make_unknown_class_error(name, labels, setting)


def read_labels(
    table: pa.Table, targets: list[str], settings: DataSettings, as_written: bool = False
) -> tuple[CategoricalColumn, list[str]]:
    """Return the labels after `data.relabel`, missing for excluded rows, and notes on changes.

    Unless `as_written` is set, rare variants are merged and markers such as NA may be missing.
    """
    original = labels = _apply_relabel(_read_raw_labels(table, targets), settings.relabel)
    notes: list[str] = []
    if not as_written and len(targets) == 1:
        labels, notes = _normalize_labels(original, targets[0], settings)
    is_dropped = _is_among(original, settings.drop_classes)
    is_dropped |= _is_among(labels, settings.drop_classes)
    labels = CategoricalColumn(np.where(is_dropped, -1, labels.codes), labels.values)
    return labels.take(slice(None)), notes


def _read_raw_labels(table: pa.Table, targets: list[str]) -> CategoricalColumn:
    """Return the labels as the file spells them. Only an empty cell is missing."""
    if len(targets) > 1:
        return _decode_one_hot_target(table, targets)
    return to_categorical(table[targets[0]])


def _apply_relabel(labels: CategoricalColumn, mapping: dict[str, str]) -> CategoricalColumn:
    """Apply `data.relabel`. Its key '' selects the rows whose label is empty."""
    renames = {_get_label_key(old): normalize_text(new) for old, new in mapping.items()}
    labels = CategoricalColumn(labels.codes % (len(labels.values) + 1), [*labels.values, ""])
    names = [renames.get(_get_label_key(value), value) or None for value in labels.values]
    return labels.rename_values(names).take(slice(None))


def _make_unknown_class_error(name: str, classes: list[str], setting: str) -> InputError:
    return InputError(
        f"{setting} names {name!r}, which is not a class.{suggest_nearest(name, classes)} "
        f"The classes are {format_names(classes)}."
    )


def _get_label_key(label: str) -> str:
    return get_exact_key(normalize_text(label))


def _is_among(labels: CategoricalColumn, names: list[str]) -> Array:
    keys = set(map(_get_label_key, names))
    return labels.broadcast([_get_label_key(value) in keys for value in labels.values], False)


def _parse_numeric_labels(values: list[str]) -> Array:
    return parse_plain_numbers([_BOOLEAN_DIGITS.get(value.casefold(), value) for value in values])


def _decode_one_hot_target(table: pa.Table, targets: list[str]) -> CategoricalColumn:
    """Label each row with the name of its one column that contains 1."""
    one_hot = np.zeros((len(table), len(targets)), bool)
    for index, name in enumerate(targets):
        column = to_categorical(table[name], MISSING_STRINGS)
        numbers = _parse_numeric_labels(column.values)
        if invalid := np.array(column.values, object)[~np.isin(numbers, (0, 1))].tolist():
            raise InputError(
                f"The columns in data.target must contain 0 or 1, but {name!r} contains "
                f"{format_names(invalid, 3)}."
            )
        one_hot[:, index] = column.broadcast(numbers == 1, False)
    if len(multilabel_rows := np.flatnonzero(one_hot.sum(axis=1) > 1)):
        row = multilabel_rows[0]
        raise InputError(
            f"Row {row:,} has a 1 in {format_names(np.array(targets)[one_hot[row]])}, but a row "
            "can "
            "have only one label. Train one model per column, with the others in data.drop."
        )
    return CategoricalColumn(np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), -1), targets)


def _normalize_labels(
    labels: CategoricalColumn, target: str, settings: DataSettings
) -> tuple[CategoricalColumn, list[str]]:
    keep_hint = settings.format_extension("keep", [target])
    notes = []
    markers = find_missing_labels(labels.values)
    others = [value for value in labels.values if value not in markers]
    if np.isnan(_parse_numeric_labels(others)).any():
        markers = [marker for marker in markers if marker == "?"]  # Among words, NA is a class.
    if markers and len(others) > 1:
        labels = labels.mask_values(markers)
        notes.append(
            f"In the target, {format_names(markers)} is treated as a missing label. "
            f"If it is a class, set {keep_hint}"
        )
    labels, merged = merge_variants(labels)
    if merged:
        notes.append(
            f"Spelling variants of labels were merged: {_format_merged_labels(merged)}. To keep "
            f"them distinct, set {keep_hint}"
        )
    if groups := find_similar_values(labels.values):
        first, *variants = groups[0]
        notes.append(
            f"The labels {format_names(groups[0])} are separate classes. To merge them, set "
            f"{settings.format_extension('relabel', dict.fromkeys(variants, first))}"
        )
    return labels, notes


def find_missing_labels(values: list[str]) -> list[str]:
    """Return the values that are missing-value markers, such as NA."""
    return [value for value in values if value.casefold() in _MISSING_LABELS]


def _format_merged_labels(mapping: dict[str, str]) -> str:
    """Format a {variant: canonical form} mapping for a note."""
    return ", ".join(f"{variant!r} as {canonical!r}" for variant, canonical in mapping.items())


def _infer_classes(labels: CategoricalColumn, target: str, settings: DataSettings) -> list[str]:
    """Return the sorted classes. In a binary problem, the positive class is the second."""
    counts = labels.count_values()
    if len(counts) < 2:
        content = f"only the class {format_names(counts)}" if counts else "no labels"
        raise InputError(f"The target {target!r} has {content}; a classifier needs two classes.")
    numbers = parse_plain_numbers(labels.values)
    if not settings.many_classes:
        _reject_non_categorical_target(target, sum(counts.values()), numbers)
    check_limit(MAX_CLASSES, len(counts), "classes")
    classes = labels.values
    if not np.isnan(numbers).any():
        classes = [classes[index] for index in np.argsort(numbers, kind="stable")]
    if settings.positive is None:
        return sorted(classes, key=lambda name: -counts[name]) if len(classes) == 2 else classes
    if len(classes) > 2:
        raise InputError(f"data.positive is for two classes, and {target!r} has {len(classes)}.")
    positive = get_class_index(settings.positive, classes, "data.positive")
    return [classes[1 - positive], classes[positive]]


def _reject_non_categorical_target(target: str, row_count: int, numbers: Array) -> None:
    """Raise if there are too many classes. `numbers` has each distinct label's value, or NaN."""
    class_count = len(numbers)
    is_numeric = np.mean(~np.isnan(numbers)) > _MIN_NUMERIC_FRACTION
    max_numeric_classes = _MAX_FLOAT_CLASSES if np.any(numbers % 1 > 0) else _MAX_INTEGER_CLASSES
    are_small = class_count > _MAX_SMALL_CLASSES and row_count < _MIN_ROWS_PER_CLASS * class_count
    if are_small or (is_numeric and class_count > max_numeric_classes):
        description = "a regression target" if is_numeric else "an identifier or free text"
        raise NonCategoricalTargetError(
            f"The target {target!r} has {class_count:,} distinct values in {row_count:,} rows, so "
            f"it looks like {description}. Choose another data.target or, if these are classes, "
            "set "
            f"data.many_classes=true (the limit is {MAX_CLASSES})."
        )


def get_class_index(name: str, classes: list[str], setting: str) -> int:
    """Return the index of the class `name`, which `setting` specifies. Raise if it is unknown."""
    (index,) = find_indices([normalize_text(name)], classes)
    if index < 0:
        raise _make_unknown_class_error(name, classes, setting)
    return index


def _encode_labels(labels: CategoricalColumn, classes: list[str], settings: DataSettings) -> Array:
    """Return each row's class index, or -1 if its label is missing. Raise on an unknown label."""
    indices = find_indices(labels.values, classes)
    if unknown := [value for value, index in zip(labels.values, indices, strict=True) if index < 0]:
        raise InputError(
            f"The labels {format_names(unknown)} are not among the training classes, "
            f"{format_names(classes)}.{suggest_nearest(unknown[0], classes)} Rename them with "
            f"{settings.format_extension('relabel', dict.fromkeys(unknown[:1], 'CLASS'))} or "
            f"exclude their rows with {settings.format_extension('drop_classes', unknown)}"
        )
    return labels.broadcast(indices, -1)
