"""The inputs of an ONNX graph, and `Preprocessor.encode` as nodes of that graph."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from pipeline.data.column_types import CategoricalColumn
from pipeline.data.number_parsing import parse_plain_numbers
from pipeline.data.schema import Schema
from pipeline.io.raw_table import RawTable
from pipeline.io.tokens import MISSING_STRINGS
from pipeline.preprocessing.one_hot import OneHotEncoding
from pipeline.preprocessing.preprocessor import (
    CYCLE_DECIMALS,
    CYCLE_RADIUS,
    PERIOD_DAYS,
    Preprocessor,
)
from pipeline.utils.arrays import Array
from pipeline.utils.onnx_graph import Graph, Tensor

_INPUT_TYPES = {
    "numeric": (float, "A number; NaN if missing."),
    "date": (float, "Days since 1970-01-01 00:00 UTC; NaN if missing."),
    "category": (object, "A category; the empty string if missing."),
}
# An input cannot share a name with an output, so these columns get the prefix "input_".
_OUTPUT_NAMES = {
    *("label", "probabilities", "scores", "score", "p_value"),
    *("prediction", "prediction_low", "prediction_high"),
}
_BOOLEAN_SPELLINGS = ("true", "false", "yes", "no", "1", "0")
UNKNOWN_CATEGORY = "(a category that is not in the training data)"


def get_input_name(column: str) -> str:
    """Return the name of the graph input for `column`."""
    return f"input_{column}" if column in _OUTPUT_NAMES else column


def parse_categories(schema: Schema, name: str, strings: Iterable[str]) -> CategoricalColumn:
    """Parse `strings` as `predict` parses the column `name`."""
    schema = replace(schema, column_types={name: "category"}, is_sparse=False)
    raw = RawTable.from_frame(pd.DataFrame({name: pd.Series(list(strings), dtype=str)}))
    return schema.parse_features(raw)[0].categorical[name]


class GraphInputs:
    """One graph input for each feature column: the counterpart of a `FeatureTable`."""

    numeric: Tensor  # (N, numeric columns), with NaN for missing values. Absent if there are none.

    def __init__(self, graph: Graph, schema: Schema) -> None:
        self.graph = graph
        self.schema = schema
        self._columns = {
            name: graph.add_input(get_input_name(name), *_INPUT_TYPES[column_type])
            for name, column_type in schema.column_types.items()
        }
        if schema.numeric_columns:
            self.numeric = graph.stack_columns([self._columns[x] for x in schema.numeric_columns])
            for marker in parse_plain_numbers(schema.missing_values):
                self.numeric = self.numeric.apply("Equal", marker).where(np.nan, self.numeric)

    def encode_categories(
        self, name: str, categories: list[str], encode: Callable[[CategoricalColumn], Array]
    ) -> Tensor:
        """Return the integers that `encode` gives the column `name`, of shape (N, 1).

        ONNX cannot normalize strings as `predict` does, so the common spellings of `categories`
        and of a missing value are listed. Any other string is an unknown category.
        """
        values = [*categories, *MISSING_STRINGS, *self.schema.missing_values, *_BOOLEAN_SPELLINGS]
        spellings = {"NaN", "NaT"}
        for value in values:
            spellings |= {value, value.lower(), value.upper(), value.title(), value.capitalize()}
            spellings |= {f"{value}.0"} if value.isdecimal() else set()
        keys = sorted(spellings)
        *codes, default = encode(parse_categories(self.schema, name, [*keys, UNKNOWN_CATEGORY]))
        table = {key: int(code) for key, code in zip(keys, codes, strict=True)}
        return self._columns[name].encode_strings(table, int(default))


@dataclass(frozen=True)
class GraphFeatures:
    """Encoded features: `dense`, followed by one-hot features, which are never materialized.

    Attributes:
        dense: Of shape (N, dense_count), or None if there are no such features.
        codes: Of shape (N, categorical columns): the index of each column's one-hot feature, or
            `len(one_hot_values)` if it has none. None if there are no such columns.
        one_hot_values: The value of each one-hot feature in the rows that have it.
    """

    dense: Tensor | None
    dense_count: int
    codes: Tensor | None
    one_hot_values: Array

    def multiply(self, matrix: Array) -> Tensor:
        """Return the features times `matrix`, which has the shape (features, outputs)."""
        products = [self.dense @ matrix[: self.dense_count]] if self.dense else []
        if self.codes:
            table = np.pad(
                self.one_hot_values[:, None] * matrix[self.dense_count :], [(0, 1), (0, 0)]
            )
            products.append(self.codes.look_up(table).sum(axis=1))
        return products[0].apply("Sum", *products[1:])


def encode_features(inputs: GraphInputs, preprocessor: Preprocessor, scaling: str) -> GraphFeatures:
    """Add the nodes of `Preprocessor.encode` and `Preprocessor.project`."""
    missing_indices = preprocessor.missing_indicator_indices or []
    code_blocks, one_hot_count = [], 0
    encodings = preprocessor.one_hot_encodings
    total_count = sum(len(encoding.feature_names) for encoding in encodings.values())
    weights = np.ones(len(missing_indices) + total_count)
    for name, encoding in encodings.items():
        if encoding.unknown_value and not encoding.infrequent_categories:
            unknown_index = len(missing_indices) + one_hot_count + len(encoding.categories)
            weights[unknown_index] = encoding.unknown_value
        encode = partial(_get_feature_indices, encoding, one_hot_count, total_count)
        categories = encoding.categories + encoding.infrequent_categories
        code_blocks.append(inputs.encode_categories(name, categories, encode))
        one_hot_count += len(encoding.feature_names)
    if learned_map := preprocessor.learned_maps.get(scaling):
        weights *= learned_map.indicator_weights

    blocks = _encode_continuous(inputs, preprocessor, scaling)
    if missing_indices:
        is_missing = inputs.numeric.take_columns(missing_indices).apply("IsNaN")
        blocks.append(is_missing.cast(float) * weights[: len(missing_indices)])
    features = GraphFeatures(
        inputs.graph.stack_columns(blocks) if blocks else None,
        len(preprocessor.get_feature_names(inputs.schema)) - total_count,
        inputs.graph.stack_columns(code_blocks) if code_blocks else None,
        weights[len(missing_indices) :],
    )
    if projection := preprocessor.projections.get(scaling):
        components = projection.components.astype(float)
        projected = features.multiply(components.T) - components @ projection.mean
        return GraphFeatures(projected, len(components), None, np.zeros(0))
    return features


def _get_feature_indices(
    encoding: OneHotEncoding, offset: int, default: int, column: CategoricalColumn
) -> Array:
    one_hot = encoding.encode(column)
    indices = np.full(one_hot.shape[0], default)
    indices[np.diff(one_hot.indptr) > 0] = offset + one_hot.indices
    return indices


def _encode_continuous(
    inputs: GraphInputs, preprocessor: Preprocessor, scaling: str
) -> list[Tensor]:
    if not inputs.schema.numeric_columns:
        return []
    statistics = preprocessor.statistics
    X = inputs.numeric.apply("IsNaN").where(statistics.fill_values, inputs.numeric)
    cycles = [_encode_cycles(X, preprocessor, index) for index in preprocessor.date_indices]
    if learned_map := preprocessor.learned_maps.get(scaling):
        X = inputs.graph.stack_columns([X, *cycles])
        return [X.interpolate(learned_map.knots, learned_map.knot_values)]
    if preprocessor.clips_dates and preprocessor.date_indices:
        limits = np.outer([-np.inf, np.inf], np.ones(len(statistics.mean)))
        X = X.clip(*preprocessor.clip_dates(limits))
    if scaling == "quantile":
        return [X.interpolate(statistics.quantiles.T, statistics.ranks.T), *cycles]
    offset, divisor = statistics.get_affine_parameters(
        scaling, centered=not inputs.schema.is_sparse
    )
    return [(X - offset.astype(float)) / divisor.astype(float), *cycles]


def _encode_cycles(X: Tensor, preprocessor: Preprocessor, index: int) -> Tensor:
    periods = np.array([*PERIOD_DAYS.values()] * 2)
    days = X.take_columns([index])
    if preprocessor.clips_dates:
        statistics = preprocessor.statistics
        earliest, latest = statistics.minimum[index], statistics.maximum[index]
        margins = np.where(periods > latest - earliest, 0, np.inf)
        days = days.clip(earliest - margins, latest + margins)
    angles = (days / periods).apply("Mod", 1.0, fmod=True) * (2 * np.pi)
    shifts = np.repeat([0, np.pi / 2], len(PERIOD_DAYS))  # Not every runtime has Cos for doubles.
    waves = (angles + shifts).apply("Sin") * CYCLE_RADIUS
    scale = 10.0**CYCLE_DECIMALS
    return (waves * scale).apply("Round") / scale if preprocessor.clips_dates else waves
