"""Detect target leakage by how well a single column predicts the target."""

from dataclasses import dataclass
from heapq import nlargest

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pipeline.data.schema import Schema
from pipeline.metrics.registry import get_display_name
from pipeline.splitting.pair_statistics import iter_columns
from pipeline.splitting.stratified import get_stratified_order
from pipeline.splitting.training_set import TrainingSet
from pipeline.utils.arrays import Array

_MAX_ROWS = 2000  # These estimate a score to about a point.
_MAX_CANDIDATES = 6  # Columns that get a decision tree. A table seldom has more leaky ones.
_LEAVES_PER_CLASS = 2  # So that a class can occupy both tails of a numeric column.
_MAX_MAGNITUDE = 1e30  # scikit-learn's trees use float32.
_REGRESSION_LEAF_COUNT = 32  # They fit a linear relation with an R² above 0.99.
# Balanced accuracies, or values of R².
_NEAR_PERFECT_SCORE = 0.99
_HIGH_SCORE = 0.95  # Legitimate columns reach this too,
_MAX_RUNNER_UP_DIFFERENCE = 0.1  # but seldom so far ahead of the next best.


@dataclass(frozen=True)
class SingleColumnScore:
    name: str
    score: float  # Of a shallow tree on this column, in cross-validation.
    metric: str  # balanced_accuracy, or r2 for a continuous target.

    def __str__(self) -> str:
        return f"{self.name!r} ({get_display_name(self.metric)} {self.score:.3f})"


def find_suspicious_columns(ranked: list[SingleColumnScore]) -> list[SingleColumnScore]:
    """Return those of the `ranked` columns that probably leak the target."""
    first, second = [*(column.score for column in ranked), 0, 0][:2]
    if first >= _HIGH_SCORE and first - second > _MAX_RUNNER_UP_DIFFERENCE:
        return ranked[:1]
    return [column for column in ranked if column.score >= _NEAR_PERFECT_SCORE]


def rank_single_columns(
    training: TrainingSet, schema: Schema, excluded: list[str]
) -> list[SingleColumnScore]:
    """Return the most predictive numeric and categorical columns, best first."""
    indices = get_stratified_order(training.data.target.strata, seed=0)[:_MAX_ROWS]
    features = training.data.features.take(indices)
    y = training.data.target.strata[indices]
    metric = "r2" if training.data.target.is_continuous else "balanced_accuracy"
    columns = (
        (name, values)
        for name, values in iter_columns(features, schema)
        if schema.column_types[name] not in ("text", "sequence") and name not in excluded
    )
    candidates = nlargest(
        _MAX_CANDIDATES, columns, lambda item: _count_adjacent_matches(item[1], y)
    )
    scores = []
    for name, values in candidates:
        leaf_count = _LEAVES_PER_CLASS * len(schema.classes) or _REGRESSION_LEAF_COUNT
        if name in features.categorical:
            leaf_count = max(leaf_count, len(features.categorical[name].values))
        scores.append(
            SingleColumnScore(name, _score_tree(values, leaf_count, indices, training), metric)
        )
    return sorted(scores, key=lambda column: -column.score)


def _count_adjacent_matches(values: Array, y: Array) -> float:
    """Return the class-balanced count of same-class neighbors when sorted by `values`."""
    tie_breakers = np.random.default_rng(0).random(len(values))
    y_sorted = y[np.lexsort((tie_breakers, values))]
    weights = 1 / np.bincount(y)[y_sorted[1:]]
    return float(weights @ (y_sorted[1:] == y_sorted[:-1]))


def _score_tree(values: Array, leaf_count: int, indices: Array, training: TrainingSet) -> float:
    """Return a tree's out-of-fold score. `values` are those of the rows `indices`."""
    X = np.clip(values, -_MAX_MAGNITUDE, _MAX_MAGNITUDE)[:, None]
    y = training.data.target.values[indices]
    tree = DecisionTreeClassifier(
        max_leaf_nodes=leaf_count, class_weight="balanced", random_state=0
    )
    score = balanced_accuracy_score
    if training.data.target.is_continuous:
        y = rankdata(y)  # A few extreme values would dominate R².
        tree, score = DecisionTreeRegressor(max_leaf_nodes=leaf_count, random_state=0), r2_score
    y_true, y_pred = [], []
    for fold in training.folds:
        is_train = np.isin(indices, fold.train_indices)
        is_validation = np.isin(indices, fold.validation_indices)
        if is_train.any() and is_validation.any():
            y_true.append(y[is_validation])
            y_pred.append(tree.fit(X[is_train], y[is_train]).predict(X[is_validation]))
    return float(score(np.concatenate(y_true), np.concatenate(y_pred)))
