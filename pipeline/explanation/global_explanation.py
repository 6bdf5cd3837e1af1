"""A run's SHAP values: for a sample of the support vectors and a stratified sample of all rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pipeline.artifacts.records.explain import ExplanationMetadata
from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import Schema
from pipeline.explanation.clusters import Clusters, cluster_shap_values
from pipeline.explanation.explainer import Explainer, ShapValues, rank_by_importance
from pipeline.explanation.formatting import decode_target
from pipeline.explanation.text_attribution import WordAttributions
from pipeline.model.model import Model
from pipeline.splitting.stratified import get_stratified_order
from pipeline.svm.multiclass import NO_COMPETITOR
from pipeline.utils.arrays import Array
from pipeline.utils.progress import SILENT, Progress

# Work is the estimated run time in nanoseconds.
_WORK_PER_EFFORT = 15e9
_NEGLIGIBLE_WORK = 1e9  # Within this, extra rows are explained to reduce the variance.
_MAX_OVERSAMPLING = 8  # Relative to the requested row count, however cheap the rows are.
_MIN_ROWS = 6  # Explained regardless of the budget.
_MAX_CELLS = 5_000_000  # Of the matrix of SHAP values: about 100 MB with its copies.
_MAX_SUPPORT_FRACTION = 2 / 3  # The stratified sample contains support vectors too.


@dataclass(frozen=True)
class ExplainedRows:
    """Pairs of a training row and the class whose score is explained for it."""

    indices: Array  # Into the training rows.
    classes: Array
    is_support_vector: Array  # Explained for its own class.
    is_in_sample: Array  # Whether it belongs to the stratified sample of all rows.


def count_affordable_rows(explainer: Explainer, requested_count: int, effort: float) -> int:
    """Return the total number of rows to explain, given the requested support vector count."""
    schema = explainer.model.schema
    oversampled = requested_count * min(max(2, len(schema.classes)) + 1, _MAX_OVERSAMPLING)
    target = max(requested_count, min(oversampled, _NEGLIGIBLE_WORK / explainer.work_per_row))
    time_limit = _WORK_PER_EFFORT * effort / explainer.work_per_row
    memory_limit = _MAX_CELLS / len(schema.column_types)
    return max(_MIN_ROWS, int(min(target, time_limit, memory_limit)))


def select_explained_rows(
    strata: Array,
    class_count: int,
    support_indices: Array,
    max_support_count: int,
    max_count: int,
    seed: int,
) -> ExplainedRows:
    """Select up to `max_count` pairs, of which up to `max_support_count` are support vectors.

    Both samples follow the same row order, so that they overlap as much as possible. If
    `class_count` exceeds 2, the `strata` are the classes.
    """
    order = get_stratified_order(strata, seed)
    support_count = min(max_support_count, int(_MAX_SUPPORT_FRACTION * max_count))
    support_rows = order[np.isin(order, support_indices)][:support_count]

    # A pair is encoded as the key `row * class_count + class`.
    if class_count == 2:  # Only the positive class has a score.
        support_keys = support_rows * class_count + 1
        sample_keys = order[:max_count] * class_count + 1
    else:
        support_keys = support_rows * class_count + strata[support_rows]
        sample_keys = _make_keys_for_all_classes(order[:max_count], class_count, seed)[:max_count]
    cumulative_counts = len(support_keys) + np.cumsum(~np.isin(sample_keys, support_keys))
    sample_keys = sample_keys[cumulative_counts <= max_count]
    keys = np.union1d(support_keys, sample_keys)
    indices, classes = np.divmod(keys, class_count)
    return ExplainedRows(indices, classes, np.isin(keys, support_keys), np.isin(keys, sample_keys))


def _make_keys_for_all_classes(indices: Array, class_count: int, seed: int) -> Array:
    """Pair every row with a random class, then every row with its next class, and so on."""
    first_classes = np.random.default_rng(seed).integers(class_count, size=len(indices))
    classes = (first_classes + np.arange(class_count)[:, None]) % class_count
    return (indices * class_count + classes).ravel()


@dataclass(frozen=True)
class GlobalExplanation:
    """`data`, `shap_values` and `attributions` have one row per pair in `selection`."""

    explainer: Explainer
    support_vector_count: int
    selection: ExplainedRows
    data: LabeledData
    shap_values: ShapValues
    attributions: WordAttributions
    clusters: Clusters  # Of the selected support vectors.

    @property
    def schema(self) -> Schema:
        return self.explainer.model.schema

    @property
    def summary(self) -> str:
        clusters = self.clusters
        count = clusters.count if clusters.is_significant else "no distinct"
        return (
            f"{len(clusters.labels):,} of {self.support_vector_count:,} support vectors, in "
            f"{count} clusters"
        )

    @cached_property
    def column_values(self) -> pd.DataFrame:
        """The SHAP values by input column, with a text's tokens summed."""
        values = self.explainer.sum_by_column(self.shap_values.values)
        return pd.DataFrame(values, columns=list(self.schema.column_types))

    def rank_columns(self, rows: Array) -> list[str]:
        """Return the input columns by descending importance in `rows`, a mask or indices."""
        order = rank_by_importance(self.column_values.to_numpy()[rows])
        return self.column_values.columns[order].tolist()

    def build_shap_table(self) -> pd.DataFrame:
        """List the explained support vectors, with a SHAP value per input column."""
        class_names = np.array(self.explainer.score_names, object)
        mask = self.selection.is_support_vector
        competitors = self.shap_values.competitors[mask]
        columns = {
            "row": self.data.row_numbers[mask],
            "class": class_names[self.selection.classes[mask]],
            "against": np.where(competitors == NO_COMPETITOR, "", class_names[competitors]),
            "label": decode_target(self.data.target.values[mask], self.schema),
            "cluster": self.clusters.labels,
            "base": self.shap_values.base_values[mask],
            "score": self.shap_values.scores[mask],
            "map_x": self.clusters.coordinates[:, 0],
            "map_y": self.clusters.coordinates[:, 1],
        }
        values = self.column_values[mask].reset_index(drop=True)
        return pd.DataFrame(columns).join(values.add_prefix("shap_"))

    def build_importance_table(self) -> pd.DataFrame:
        """List the columns and words by their mean absolute SHAP value in the stratified sample."""
        mask = self.selection.is_in_sample
        values = self.attributions.values[mask]
        table = pd.DataFrame(self.attributions.groups, columns=["column", "word"])
        table["importance"] = np.abs(values).mean(axis=0)
        # A text's tokens partly cancel within a row, so their sum is not the column's importance.
        table["column_importance"] = table["column"].map(self.column_values[mask].abs().mean())
        return table.iloc[rank_by_importance(values)].query("importance > 0")

    def build_metadata(self) -> ExplanationMetadata:
        """Describe how the values were computed and clustered."""
        return ExplanationMetadata(
            method=self.explainer.method,
            explained_count=len(self.clusters.labels),
            support_vector_count=self.support_vector_count,
            sample_row_count=len(np.unique(self.selection.indices[self.selection.is_in_sample])),
            background_row_count=self.explainer.model.background.shape[0],
            silhouette=self.clusters.silhouette,
            silhouette_threshold=self.clusters.silhouette_threshold,
            has_clusters=self.clusters.is_significant,
        )


def explain_model(
    model: Model,
    data: LabeledData,
    support_indices: Array,
    *,
    max_support_count: int,
    effort: float = 1.0,
    seed: int = 0,
    threads: int = 1,
    progress: Progress = SILENT,
) -> GlobalExplanation:
    """Explain a sample of the training `data`, and cluster a sample of its support vectors."""
    explainer = Explainer(model)
    max_count = count_affordable_rows(explainer, max_support_count, effort)
    selection = select_explained_rows(
        data.target.strata,
        explainer.strategy.class_count,
        support_indices,
        max_support_count,
        max_count,
        seed,
    )
    sample = data.take(selection.indices)
    shap_values = explainer.explain(
        model.encode(sample.features), selection.classes, threads, progress
    )
    attributions = explainer.sum_by_word(shap_values.values, sample.features)
    clusters = cluster_shap_values(attributions.values[selection.is_support_vector], seed)
    return GlobalExplanation(
        explainer, len(support_indices), selection, sample, shap_values, attributions, clusters
    )
