"""The training distribution and the test scores, against which `monitor` compares new data."""

from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.config.schema import DataSettings
from pipeline.data.labeled_data import LabeledData
from pipeline.data.normalization import find_indices, parse_boolean
from pipeline.data.schema import FeatureTable, Schema
from pipeline.metrics.formulas import POSITIVE_CLASS
from pipeline.metrics.predictions import Predictions
from pipeline.model.histogram import Histogram, compute_decile_edges, compute_design_effect
from pipeline.preprocessing.preprocessor import Preprocessor
from pipeline.utils.arrays import Array
lazy from pipeline.splitting.duplicates import has_duplicates, hash_feature_rows

# A sample of this size estimates a decile's fraction within 0.01, at a small part of a run's cost.
_SAMPLE_CELLS = 5_000_000
_SAMPLE_ROW_BOUNDS = (2000, 50_000)
# Categories are dealt to this many bins in alphabetical order. Giving the most frequent their own
# would favor those that were lucky in training, and new data would seem to drift.
_CATEGORY_BIN_COUNT = 20
_UNKNOWN_CATEGORY_BIN = _CATEGORY_BIN_COUNT
CATEGORY_BIN_EDGES = np.arange(_CATEGORY_BIN_COUNT) + 0.5
_MAX_CHANCE_MATCH_RATE = 0.1  # Excluding more new rows as training rows would bias the rest.
EXPECTED_OUT_OF_RANGE_COUNT = 2  # The minimum and the maximum lie outside the other rows' range.


@dataclass(frozen=True)
class ReferenceHistogram:
    """A histogram, and the design effect of each of its columns."""

    histogram: Histogram
    design_effect: Array


@dataclass(frozen=True)
class HoldoutMetrics:
    """The original test scores, as in metrics.json and intervals.json."""

    metric: str  # The one that the search optimized.
    scores: dict[str, float]
    intervals: dict[str, list[float]]
    design_effect: float = 1.0  # Of the errors.


@dataclass(frozen=True)
class ReferenceProfile:
    """Counts, deciles and row hashes of the training data. It holds no rows."""

    numeric: ReferenceHistogram
    categorical: ReferenceHistogram  # The columns of `bin_categorical_columns`.
    predictions: ReferenceHistogram | None  # The columns of `bin_predictions`, on held-out rows.
    holdout_metrics: HoldoutMetrics | None
    # The `data` settings by which the labels and weights of new data are read.
    relabel: dict[str, str] = field(default_factory=dict)
    drop_classes: list[str] = field(default_factory=list)
    weight_column: str | None = None
    training_row_hashes: Array = field(default_factory=lambda: np.zeros(0, np.uint64))


def build_reference_profile(
    preprocessor: Preprocessor,
    train_data: LabeledData,
    holdout: Predictions,
    holdout_groups: Array,
    metrics: HoldoutMetrics,
    settings: DataSettings,
    is_from_final_model: bool = True,
) -> ReferenceProfile:
    """Profile the training rows, and the test or out-of-fold predictions `holdout`.

    If `holdout` is not from the final model, drift of the score is shown but raises no alert.
    """
    sample = _sample_whole_groups(train_data)
    numeric = sample.features.numeric
    out_of_range_count = EXPECTED_OUT_OF_RANGE_COUNT * len(sample) / len(train_data)
    numeric_histogram = Histogram.from_values(
        numeric, compute_decile_edges(numeric), np.full(numeric.shape[1], out_of_range_count)
    )

    outputs = bin_predictions(holdout.y_score, holdout.y_pred)
    output_edges = _get_edges(outputs, is_binned=np.array([False, True]))
    output_effect = compute_design_effect(outputs, holdout_groups)
    if not is_from_final_model:
        output_effect[0] = np.inf  # Another fit's scores differ, however many rows there are.

    error_effect = compute_design_effect(holdout.row_errors[:, None], holdout_groups)[0]
    return ReferenceProfile(
        ReferenceHistogram(numeric_histogram, compute_design_effect(numeric, sample.groups)),
        _profile_categorical_columns(preprocessor, train_data, sample),
        ReferenceHistogram(
            Histogram.from_values(outputs, output_edges, np.zeros(2)), output_effect
        ),
        replace(metrics, design_effect=float(error_effect)),
        settings.relabel,
        settings.drop_classes,
        settings.weight,
    )


def hash_training_rows(features: FeatureTable, schema: Schema) -> Array:
    """Return the sorted distinct row hashes, or none if new rows would often match by chance."""
    hashes = _hash_normalized_rows(features)
    distinct, counts = np.unique(hashes, return_counts=True)
    match_rate = counts[counts > 1].sum() / len(hashes)  # Leave-one-out, as in Good-Turing.
    if match_rate > _MAX_CHANCE_MATCH_RATE and not has_duplicates(hashes, features, schema, "auto"):
        return distinct[:0]
    return distinct


def find_training_rows(reference: ReferenceProfile, features: FeatureTable) -> Array:
    """Return whether each row of `features` equals a row that the model was trained on."""
    return np.isin(_hash_normalized_rows(features), reference.training_row_hashes)


def _hash_normalized_rows(features: FeatureTable) -> Array:
    """Hash the rows with one spelling of each boolean, since another file may write 1 for True."""

    def normalize_boolean(value: str) -> str:
        boolean = parse_boolean(value)
        return value if boolean is None else str(boolean)

    categorical = {
        name: replace(column, values=list(map(normalize_boolean, column.values)))
        for name, column in features.categorical.items()
    }
    return hash_feature_rows(replace(features, categorical=categorical))


def bin_categorical_columns(
    preprocessor: Preprocessor, features: FeatureTable
) -> tuple[Array, Array]:
    """Return each category's bin, then each text's length, as (rows, columns).

    The second result counts each column's unknown values.
    """
    columns = []
    unknown_counts = []
    for name, encoding in preprocessor.one_hot_encodings.items():
        column = features.categorical[name]
        categories = encoding.categories + encoding.infrequent_categories
        indices = np.array(find_indices(column.values, categories))
        bins = np.where(indices < 0, _UNKNOWN_CATEGORY_BIN, indices % _CATEGORY_BIN_COUNT)
        columns.append(column.broadcast(bins, np.nan))
        unknown_counts.append(np.count_nonzero(columns[-1] == _UNKNOWN_CATEGORY_BIN))
    for name, vocabulary in preprocessor.vocabularies.items():
        texts = features.categorical[name]
        columns.append(texts.broadcast([len(text) for text in texts.values], np.nan))
        token_counts = np.diff(vocabulary.encode(texts).indptr)
        unknown_counts.append(np.count_nonzero((token_counts == 0) & (texts.codes >= 0)))
    return np.array(columns, float).reshape(-1, len(features)).T, np.array(unknown_counts, np.int64)


def bin_predictions(y_score: Array, y_pred: Array) -> Array:
    """Return shape (rows, 2): the positive or else the highest score, and the label's bin."""
    score = y_score[:, POSITIVE_CLASS] if y_score.shape[1] == 2 else y_score.max(axis=1)
    has_labels = y_score.shape[1] > 1  # A regression's one score is its prediction.
    return np.column_stack([score, has_labels * y_pred % _CATEGORY_BIN_COUNT])


def _profile_categorical_columns(
    preprocessor: Preprocessor, train_data: LabeledData, sample: LabeledData
) -> ReferenceHistogram:
    values, unknown_counts = bin_categorical_columns(preprocessor, sample.features)
    for index, name in enumerate(preprocessor.one_hot_encodings):
        # Good-Turing: categories that occur once estimate how many unknown ones will come.
        counts = train_data.features.categorical[name].count_values()
        column = sample.features.categorical[name]
        is_singleton = column.broadcast([counts[value] == 1 for value in column.values], False)
        values[is_singleton, index] = _UNKNOWN_CATEGORY_BIN
        unknown_counts[index] += np.count_nonzero(is_singleton)
    is_binned = np.arange(values.shape[1]) < len(preprocessor.one_hot_encodings)
    histogram = Histogram.from_values(values, _get_edges(values, is_binned), unknown_counts)
    return ReferenceHistogram(histogram, compute_design_effect(values, sample.groups))


def _get_edges(values: Array, is_binned: Array) -> Array:
    """Return the category edges for binned columns, and padded deciles for the others."""
    edges = compute_decile_edges(values)
    padded = np.pad(edges, [(0, 0), (0, len(CATEGORY_BIN_EDGES) - edges.shape[1])], mode="edge")
    return np.where(is_binned[:, None], CATEGORY_BIN_EDGES, padded)


def _sample_whole_groups(data: LabeledData) -> LabeledData:
    """Return a random sample in which related rows are as common as in `data`."""
    cells_per_row = max(1, data.features.numeric.size // len(data))
    size = int(np.clip(_SAMPLE_CELLS // cells_per_row, *_SAMPLE_ROW_BOUNDS))
    if size >= len(data):
        return data
    group_indices = np.unique(data.groups, return_inverse=True)[1]
    keys = np.random.default_rng(0).permutation(group_indices.max() + 1)
    return data.take(np.sort(np.argsort(keys[group_indices], kind="stable")[:size]))
