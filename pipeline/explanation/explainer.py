"""Interventional SHAP values of a class score, by the most exact method that the model allows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pipeline.data.schema import FeatureTable
from pipeline.explanation.shap_exact import ExactShapExplainer, should_explain_pairwise
from pipeline.explanation.shap_log_scale import MAX_ENUMERATED_GROUPS, LogScaleShapExplainer
from pipeline.explanation.shap_permutation import PermutationShapExplainer
from pipeline.explanation.text_attribution import (
    FeatureGroup,
    WordAttributions,
    WordSegmenter,
    compute_word_attributions,
)
from pipeline.model.model import Model
from pipeline.preprocessing.pca import PCAProjection
from pipeline.svm.kernel_expansion import KernelExpansion
from pipeline.svm.monotone import AdditiveTerm, mask_features
from pipeline.svm.multiclass import MulticlassStrategy
from pipeline.tasks.classification.output import ClassificationOutput
from pipeline.utils.arrays import Array, Matrix, iter_slices, to_dense
from pipeline.utils.parallel import parallel_map
from pipeline.utils.progress import SILENT, Progress

_ROWS_PER_TASK = 16  # The rows of a task share the background's kernel factors.
# Tolerances of the additivity check, relative to a row's absolute SHAP values and to its score.
_VALUE_RTOL = 1e-3
_SCORE_RTOL = 1e-5

# Estimated run times, in nanoseconds.
_LINEAR_WORK = 100  # Per feature.
_EXACT_WORK = 3  # Per basis vector, background row and feature group.
_SAMPLED_WORK = 10  # Per basis vector, background row and feature.
_PAIR_WORK = 3e5  # Per pair of sparse rows.
_PAIR_ENTRY_WORK = 20  # Per basis vector and stored entry of a sparse row.


def get_score_strategy(model: Model) -> MulticlassStrategy:
    """Return how the decision values form the explained scores.

    A single decision value is explained in the same way for every task: as the score of class 1.
    """
    if model.output.problem_count == 1:
        return MulticlassStrategy("ovo", 2)
    assert isinstance(model.output, ClassificationOutput)
    return model.output.strategy


@dataclass(frozen=True)
class ShapValues:
    """For each row, the base value plus the sum of `values` equals the class score."""

    values: Array  # (rows, feature groups)
    base_values: Array
    scores: Array
    competitors: Array  # Under one-vs-one, the other class of the explained binary problem.


@dataclass(frozen=True)
class _LinearShapExplainer:
    coef: Array  # (encoded features,)
    background: Matrix
    group_indices: Array

    def compute_values(self, X: Matrix, expected_sums: Array) -> Array:
        deviations = to_dense(X) - self.background.astype(np.float64).mean(axis=0)
        group_count = self.group_indices.max() + 1
        return _sum_by_group(deviations * self.coef, self.group_indices, group_count)


@dataclass(frozen=True)
class _AdditiveShapExplainer:
    """Shapley values are linear in the model, so an additive term's add to the kernel's."""

    additive: AdditiveTerm
    kernel_explainer: _FunctionExplainer
    background: Matrix
    group_indices: Array

    def compute_values(self, X: Matrix, expected_sums: Array) -> Array:
        compute, indices = self.additive.compute_contributions, self.additive.feature_indices
        deviations = compute(X) - compute(self.background).mean(axis=0)
        kernel_sums = expected_sums - deviations.sum(axis=1)
        values = self.kernel_explainer.compute_values(mask_features(X, indices), kernel_sums)
        values[:, self.group_indices[indices]] += deviations
        return values


type _FunctionExplainer = (
    _LinearShapExplainer
    | ExactShapExplainer
    | PermutationShapExplainer
    | LogScaleShapExplainer
    | _AdditiveShapExplainer
)


@dataclass(frozen=True)
class Explainer:
    """Computes one SHAP value per input column, or per token in a text or sequence column."""

    model: Model

    @cached_property
    def strategy(self) -> MulticlassStrategy:
        return get_score_strategy(self.model)

    @property
    def score_names(self) -> list[str]:
        """The name of each explained class, or of the target if it has no classes."""
        return self.model.schema.classes or [self.model.schema.target] * 2

    @cached_property
    def _group_by_feature(self) -> list[FeatureGroup]:
        preprocessor = self.model.preprocessor
        return [
            FeatureGroup(column, suffix if column in preprocessor.vocabularies else "")
            for column, suffix in preprocessor.get_feature_names(self.model.schema)
        ]

    @cached_property
    def feature_groups(self) -> list[FeatureGroup]:
        return list(dict.fromkeys(self._group_by_feature))

    @cached_property
    def group_indices(self) -> Array:
        """The index in `feature_groups` of each encoded feature."""
        indices = {group: index for index, group in enumerate(self.feature_groups)}
        return np.array([indices[group] for group in self._group_by_feature])

    @cached_property
    def segmenters(self) -> dict[str, WordSegmenter]:
        """The word segmenter of each text or sequence column."""
        vocabularies = self.model.preprocessor.vocabularies
        return {column: WordSegmenter(vocabulary) for column, vocabulary in vocabularies.items()}

    @property
    def _pca(self) -> PCAProjection | None:
        return self.model.preprocessor.projections.get(self.model.scaling)

    @property
    def method(self) -> str:
        """`linear` or `exact`, which are both exact, or `sampled`."""
        kernel = self.model.expansion.kernel
        if kernel.is_linear:
            return "linear"
        if self.model.expansion.is_log_scale and len(self.feature_groups) > MAX_ENUMERATED_GROUPS:
            return "sampled"
        return "exact" if kernel.is_product and self._pca is None else "sampled"

    @property
    def work_per_row(self) -> float:
        """The estimated time to explain one row, in nanoseconds."""
        background = self.model.background
        background_count, feature_count = background.shape
        if self.method == "linear":
            return _LINEAR_WORK * feature_count
        strategy = self.strategy
        basis_count = self.model.expansion.basis_vectors.shape[0]
        if strategy.uses_voting:
            basis_count *= 2 / strategy.class_count  # A binary problem involves two classes.
        group_count = len(self.feature_groups)
        if self.method == "exact" and self.model.expansion.is_log_scale:
            return _SAMPLED_WORK * basis_count * background_count * 2**group_count
        if self.method == "exact" and not should_explain_pairwise(background, group_count):
            return _EXACT_WORK * basis_count * background_count * group_count
        if isinstance(background, np.ndarray):
            return _SAMPLED_WORK * basis_count * background.size
        return _PAIR_WORK * background_count + _PAIR_ENTRY_WORK * basis_count * background.nnz

    def sum_by_column(self, values: Array) -> Array:
        """Sum `values` of shape (rows, feature groups) to shape (rows, input columns)."""
        indices = {name: index for index, name in enumerate(self.model.schema.column_types)}
        column_indices = np.array([indices[group.column] for group in self.feature_groups])
        return _sum_by_group(values, column_indices, len(indices))

    def sum_by_word(self, values: Array, features: FeatureTable) -> WordAttributions:
        """Regroup the `values` of `features`, of shape (rows, feature groups), by word."""
        return compute_word_attributions(self.feature_groups, self.segmenters, features, values)

    def get_explained_classes(self, y: Array) -> Array:
        """Return the class whose score explains each label: for two classes, the positive one."""
        return np.ones(len(y), int) if self.strategy.class_count == 2 else y

    def explain(
        self, X: Matrix, classes: Array, threads: int, progress: Progress = SILENT
    ) -> ShapValues:
        """Compute the SHAP values of the encoded rows `X`, each for its entry of `classes`."""
        model = self.model
        decisions, background_decisions = (
            model.expansion.decision_function(model.project(rows), threads)
            for rows in (X, model.background)
        )
        mean_decisions = background_decisions.mean(axis=0)
        competitors = self.strategy.find_closest_competitors(decisions, classes)
        values = np.zeros((len(classes), len(self.feature_groups)))
        base_values = np.empty(len(classes))
        scores = np.empty(len(classes))

        def run_task(task: tuple[_FunctionExplainer, Array]) -> None:
            explainer, indices = task
            expected_sums = scores[indices] - base_values[indices]
            values[indices] = explainer.compute_values(X[indices], expected_sums)
            progress.advance(len(indices))

        tasks = []
        for label, competitor in np.unique(np.column_stack([classes, competitors]), axis=0):
            indices = np.flatnonzero((classes == label) & (competitors == competitor))
            weights = self.strategy.get_score_weights(label, competitor)
            base_values[indices] = mean_decisions @ weights
            scores[indices] = decisions[indices] @ weights
            explainer = self._create_function_explainer(model.expansion.combine(weights))
            tasks += [
                (explainer, indices[batch]) for batch in iter_slices(len(indices), _ROWS_PER_TASK)
            ]
        progress.start_step("SHAP values", len(classes))
        parallel_map(run_task, tasks, threads)
        values = _ensure_additivity(values, base_values, scores)
        return ShapValues(values, base_values, scores, competitors)

    def _create_function_explainer(self, function: KernelExpansion) -> _FunctionExplainer:
        background = self.model.background
        masked_background, _ = function.split_rows(background)
        explainer = self._create_kernel_explainer(
            replace(function, additive=None), masked_background
        )
        if function.additive is None:
            return explainer
        return _AdditiveShapExplainer(function.additive, explainer, background, self.group_indices)

    def _create_kernel_explainer(
        self, function: KernelExpansion, background: Matrix
    ) -> _FunctionExplainer:
        if function.is_log_scale and self._pca is None:
            return LogScaleShapExplainer(function, background, self.group_indices)
        if self.method == "exact":
            return ExactShapExplainer(function, background, self.group_indices)
        if self.method == "sampled":
            return PermutationShapExplainer(function, background, self.group_indices, self._pca)
        coef = function.coef[:, 0]
        if self._pca:
            coef = coef @ self._pca.components
        return _LinearShapExplainer(coef, background, self.group_indices)


def rank_by_importance(values: Array) -> Array:
    """Return the column indices of `values`, by descending mean absolute value."""
    return np.argsort(-np.abs(values).mean(axis=0), kind="stable")


def _ensure_additivity(values: Array, base_values: Array, scores: Array) -> Array:
    """Distribute each row's numerical residual over its values, or raise if it is too large."""
    magnitudes = np.abs(values)
    totals = magnitudes.sum(axis=1)
    residuals = scores - base_values - values.sum(axis=1)
    tolerances = _VALUE_RTOL * totals + _SCORE_RTOL * (1 + np.abs(base_values) + np.abs(scores))
    if not np.all(np.abs(residuals) <= tolerances):
        raise ArithmeticError(
            "The SHAP values fail the additivity check: their sum differs from the decision "
            f"value by {np.abs(residuals).max():.3g}."
        )
    corrections = np.divide(residuals, totals, out=np.zeros(len(totals)), where=totals > 0)
    return values + magnitudes * corrections[:, None]


def _sum_by_group(values: Array, group_indices: Array, group_count: int) -> Array:
    column_count = len(group_indices)
    entries = (np.ones(column_count), (np.arange(column_count), group_indices))
    return values @ sparse.csr_array(entries, (column_count, group_count))
