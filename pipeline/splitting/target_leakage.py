"""Detection of target leakage: recoded targets, other one-hot columns, and sampling weights."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import spearmanr

from pipeline.data.column_types import CategoricalColumn
from pipeline.data.dataset import Dataset
from pipeline.data.labeled_data import LabeledData
from pipeline.data.normalization import UNSPACED
from pipeline.data.schema import Schema
from pipeline.splitting.group_detection import MIN_ROWS_PER_CATEGORY, is_nominal
from pipeline.splitting.pair_statistics import (
    compute_chance_agreement,
    get_column_values,
    iter_columns,
)
from pipeline.splitting.stratified import subsample
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError, format_names
from pipeline.utils.shell_quoting import format_override

_SCREENED_ROWS = 1000  # Nearly every column is cleared on these. The rest are checked on all rows.
_MAX_CODES_PER_CLASS = 2  # A numeric column with more values may be a well-separated measurement.
_SIGNIFICANCE_LEVEL = 1e-3  # After the Bonferroni correction for the column count.
# The balanced accuracy of a column with one value per class. Few legitimate predictors reach it,
# but a copy of the target with a few errors does.
_MIN_LEAK_ACCURACY = 0.95
_MIN_LEAK_CORRELATION = 0.995  # With a numeric target. Legitimate predictors seldom exceed 0.98.
_MIN_PRESENT_FRACTION = 0.5  # A column with fewer values cannot determine the target.
_MIN_ROWS_FOR_INEXACT_LEAK = 100  # With fewer, only a perfect fit counts.
_MIN_TOKEN_PRECISION_AND_RECALL = 0.9  # For the token's class.
_MAX_TEXT_LENGTH = 2000  # Characters that are searched in each text.
_MAX_LISTED_COLUMNS = 8
_MIN_ONE_HOT_ROWS = 30  # With fewer, a few binary columns partition the rows by chance.
_MAX_ONE_HOT_COLUMNS = 256  # The class limit. More are the rare features of a sparse table.
_SAMPLING_WEIGHT_NAME = re.compile(
    r"(?i)(sampl(e|ing)|instance|observation|obs|row|survey|class)[\W_]*(weights?|wg?t)"
    r"|(样本|抽样)权重"
)
_TOKEN = re.compile(rf"(?=([{UNSPACED}]{{2}}))|([^\W{UNSPACED}]+)")


@dataclass(frozen=True)
class LeakyColumn:
    """A column that predicts the target on its own."""

    name: str
    score: float  # The balanced accuracy or, for a numeric target, the absolute rank correlation.
    tokens: tuple[str, ...] = ()  # The predictive tokens of a text column.
    measure: str = "accuracy"

    def __str__(self) -> str:
        tokens = f" from the tokens {format_names(self.tokens, 3)}" if self.tokens else ""
        return f"{self.name!r} ({self.score:.0%} {self.measure}{tokens})"


def find_leaky_columns(
    data: LabeledData, schema: Schema, kept_columns: Sequence[str] = ()
) -> list[LeakyColumn]:
    """Return the discrete and text columns, except `kept_columns`, that nearly determine y."""
    return [leak for leak in _iter_leaky_columns(data, schema) if leak.name not in kept_columns]


def check_target_leakage(data: LabeledData, dataset: Dataset, dropped: list[str]) -> str | None:
    """Raise if a feature of `data` encodes the target. Return a note if one nearly does.

    `dropped` is `data.drop`, which the suggested override must extend.
    """

    def format_hints(names: list[str]) -> str:
        drop_hint = format_override("data.drop", [*dropped, *names])
        keep_hint = format_override("data.keep", [*dataset.kept_columns, *names])
        return f"{drop_hint} or, for columns that are known at prediction time, set {keep_hint}"

    schema = dataset.schema
    is_supervised = data.target.strata.any()  # A model that never sees labels cannot copy them.
    if is_supervised and (names := _find_one_hot_columns(data, dataset)):
        raise InputError(
            f"Target leakage: the target {schema.target!r} and the columns {format_names(names)} "
            "form a one-hot encoding. To predict all its classes, set "
            f"{format_override('data.target', [*names, schema.target])} or drop the columns with "
            f"{format_hints(names)}"
        )
    for name in schema.numeric_columns:
        if _SAMPLING_WEIGHT_NAME.fullmatch(name) and name not in dataset.kept_columns:
            raise InputError(
                f"Column {name!r} looks like a sampling weight, which depends on the target and "
                "would leak it. To weight the rows by it, set "
                f"{format_override('data.weight', name)} or drop it with {format_hints([name])}"
            )
    leaks = find_leaky_columns(data, schema, dataset.kept_columns) if is_supervised else []
    if not leaks:
        return None
    columns = ", ".join(map(str, leaks[:_MAX_LISTED_COLUMNS]))
    advice = f"Drop such columns with {format_hints([leak.name for leak in leaks])}"
    # An inexact match, or a token in a text, may be the signal that the model is meant to learn.
    if any(leak.score == 1 and not leak.tokens for leak in leaks):
        raise InputError(
            f"Target leakage: a column that determines the target is probably a copy of it: "
            f"{columns}. {advice} or, if its values identify groups, set data.group."
        )
    return f"Possible target leakage, as each nearly determines the target: {columns}. {advice}"


def _sample_rows(data: LabeledData) -> LabeledData:
    return data.take(subsample(data.target.strata, _SCREENED_ROWS, seed=0))


def _find_one_hot_columns(data: LabeledData, dataset: Dataset) -> list[str]:
    """Return the columns that form a one-hot encoding together with a binary target, if any."""
    schema = dataset.schema
    if len(schema.classes) != 2 or schema.is_sparse or len(data) < _MIN_ONE_HOT_ROWS:
        return []
    sample = _sample_rows(data)
    candidates = [
        name
        for name, values in iter_columns(sample.features, schema)
        if name not in dataset.kept_columns
        and any(np.ptp(values[sample.target.values == label]) == 0 for label in (0, 1))
        and len(np.unique(values)) <= 2
    ]
    if len(candidates) > _MAX_ONE_HOT_COLUMNS:
        return []
    for active_class in (0, 1):
        names = _find_exact_cover(candidates, data, schema, data.target.values == active_class)
        if len(names) > 1:
            return names
    return []


def _find_exact_cover(
    candidates: list[str], data: LabeledData, schema: Schema, is_covered: Array
) -> list[str]:
    """Greedily select binary columns that partition the rows outside `is_covered`, if any do."""
    masks = {}
    for name in candidates:
        values = get_column_values(data.features, schema, name)
        is_active = values != values[is_covered][0]
        if not is_active[is_covered].any() and np.any(~is_covered & ~is_active):
            masks[name] = is_active
    selected = set()
    for name in sorted(masks, key=lambda name: -masks[name].sum()):
        if not np.any(is_covered & masks[name]):
            is_covered = is_covered | masks[name]
            selected.add(name)
    return [name for name in candidates if name in selected] if is_covered.all() else []


def _iter_leaky_columns(data: LabeledData, schema: Schema) -> Iterator[LeakyColumn]:
    sample = _sample_rows(data)
    if data.target.is_continuous:
        yield from _iter_transformed_targets(sample, schema)
        return
    for name, values in iter_columns(sample.features, schema):
        column_type = schema.column_types[name]
        score = partial(
            _score_lookup_table,
            is_categorical=column_type == "category",
            class_count=len(schema.classes),
            total_row_count=len(data),
        )
        if column_type == "text":
            yield from _iter_leaky_text(
                name, sample.features.categorical[name], sample.target.values
            )
        elif column_type != "sequence" and score(values, sample.target.values):
            values = get_column_values(data.features, schema, name)
            accuracy = score(values, data.target.values)
            if accuracy and _is_significant(values, data.target.values, len(schema.column_types)):
                yield LeakyColumn(name, accuracy)


def _iter_transformed_targets(sample: LabeledData, schema: Schema) -> Iterator[LeakyColumn]:
    """Yield the columns that are a monotone function of a numeric target, up to rounding."""
    if len(schema.column_types) == 1 or len(sample) < _MIN_ONE_HOT_ROWS:
        return
    for name, values in iter_columns(sample.features, schema):
        is_present = ~np.isnan(values)
        if schema.column_types[name] == "numeric" and is_present.mean() > _MIN_PRESENT_FRACTION:
            with warnings.catch_warnings(action="ignore"):  # A constant sample gives NaN.
                correlation = spearmanr(values[is_present], sample.target.values[is_present])[0]
            if abs(correlation) >= _MIN_LEAK_CORRELATION:
                yield LeakyColumn(name, round(abs(correlation), 5), measure="rank correlation")


def _score_lookup_table(
    values: Array, y: Array, is_categorical: bool, class_count: int, total_row_count: int
) -> float:
    """Return the balanced accuracy of a map from value to class, or 0 if it is not suspicious."""
    distinct, first_rows, codes = np.unique(values, return_index=True, return_inverse=True)
    value_count = len(distinct)
    if np.all(y[first_rows][codes] == y):
        is_recoding = value_count <= _MAX_CODES_PER_CLASS * class_count
        repeats = value_count < len(y) and value_count * MIN_ROWS_PER_CATEGORY <= total_row_count
        return float(is_recoding or (repeats and (is_categorical or is_nominal(values, y))))
    if value_count > class_count + 1:  # One value may stand for missing.
        return 0
    return _score_majority_vote(codes, y)


def _score_majority_vote(codes: Array, y: Array) -> float:
    """Return the balanced accuracy of each code's majority class, or 0 if it is not suspicious.

    It is capped at the accuracy, so that an indicator of a rare class must also be precise.
    """
    if len(y) < _MIN_ROWS_FOR_INEXACT_LEAK:
        return 0
    counts = np.zeros((codes.max() + 1, y.max() + 1))
    np.add.at(counts, (codes, y), 1)
    is_correct = counts.argmax(axis=1)[codes] == y
    recalls = np.bincount(y, is_correct) / np.bincount(y)
    accuracy = float(min(recalls.mean(), is_correct.mean()))
    return accuracy if accuracy >= _MIN_LEAK_ACCURACY else 0


def _is_significant(values: Array, y: Array, column_count: int) -> bool:
    repeat_count = len(values) - len(np.unique(values))
    return column_count * compute_chance_agreement(y) ** repeat_count < _SIGNIFICANCE_LEVEL


def _iter_leaky_text(name: str, column: CategoricalColumn, y: Array) -> Iterator[LeakyColumn]:
    """Yield the column if one token per class, or the absence of all, determines the target."""
    tokens_by_code = [_extract_tokens(text) for text in [*column.values, ""]]  # Code -1 is missing.
    documents = [tokens_by_code[code] for code in column.codes]
    class_sizes = np.bincount(y)
    class_counts: list[Counter[str]] = [Counter() for _ in class_sizes]
    for document, label in zip(documents, y, strict=True):
        class_counts[label].update(document)
    total_counts = Counter(token for document in documents for token in document)

    predictive_tokens = []
    for class_size, counts in zip(map(int, class_sizes), class_counts, strict=True):
        predictive_tokens += sorted(
            token
            for token, count in counts.items()
            if count >= _MIN_TOKEN_PRECISION_AND_RECALL * max(class_size, total_counts[token])
        )[:1]
    if not predictive_tokens:
        return
    has_token = [[token in document for token in predictive_tokens] for document in documents]
    codes = np.unique(has_token, axis=0, return_inverse=True)[1]
    if accuracy := _score_majority_vote(codes, y):
        yield LeakyColumn(name, accuracy, tuple(predictive_tokens))


def _extract_tokens(text: str) -> set[str]:
    """Return the words of `text` and, for scripts without spaces, its character bigrams."""
    return {bigram or word for bigram, word in _TOKEN.findall(text[:_MAX_TEXT_LENGTH].casefold())}
