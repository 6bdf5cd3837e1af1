"""Multiclass strategies: decomposition into binary problems, and aggregation of their outputs."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from pipeline.metrics.classification import ClassificationPredictions
from pipeline.utils.arrays import Array

_MAX_OVO_CLASSES = 60  # With more, the pairwise decision values would exhaust memory.
NO_COMPETITOR = -1


@dataclass(frozen=True)
class MulticlassStrategy:
    """`ovo` or `ovr`. With two classes both are one problem, positive for the second class.

    `decision_values` always has the shape (rows, binary problems).
    """

    name: str
    class_count: int

    @staticmethod
    def list_feasible(class_count: int) -> list[str]:
        """Return the names of the distinct feasible strategies, the default first."""
        if class_count > _MAX_OVO_CLASSES:
            return ["ovr"]
        return ["ovo", "ovr"] if class_count > 2 else ["ovo"]

    @property
    def signs(self) -> Array:
        """The coding matrix, (problems, classes): a class's sign in a problem, or 0 if excluded."""
        return _make_sign_matrix(self.name, self.class_count)

    @property
    def uses_voting(self) -> bool:
        """Whether the prediction is a vote among several one-vs-one problems."""
        return self.name == "ovo" and self.class_count > 2

    def compute_class_scores(self, decision_values: Array) -> Array:
        """Return scores of shape (rows, classes): for one-vs-one, the minimum pairwise value.

        The mean of the pairwise values would cancel for a class that lies between two others.
        """
        if self.class_count == 2:
            return (self.signs.T * decision_values.T).T  # NumPy is slow along a short last axis.
        if not self.uses_voting:
            return decision_values
        by_problem = np.ascontiguousarray(decision_values.T)
        as_first = np.full((self.class_count, len(decision_values)), np.inf)
        as_second = np.full(as_first.shape, -np.inf)
        end = 0
        for label in range(self.class_count - 1):  # Its pairs with later classes are contiguous.
            pair_values = by_problem[end : end + self.class_count - 1 - label]
            end += len(pair_values)
            pair_values.min(axis=0, out=as_first[label])
            np.maximum(as_second[label + 1 :], pair_values, out=as_second[label + 1 :])
        return np.minimum(as_first, -as_second).T

    def find_closest_competitors(self, decision_values: Array, classes: Array) -> Array:
        """Return the closest competitor of each row's class, or `NO_COMPETITOR` without voting."""
        competitors = np.full(len(classes), NO_COMPETITOR)
        if self.uses_voting:
            for label in np.unique(classes):
                is_in_class = classes == label
                others = np.delete(np.arange(self.class_count), label)
                pair_values = self._get_pairwise_values(decision_values[is_in_class].T, label)
                competitors[is_in_class] = others[pair_values.argmin(axis=0)]
        return competitors

    def _get_pairwise_values(self, by_problem: Array, label: int) -> Array:
        """Return decision values, (other classes, rows), that are positive in favor of `label`."""
        problems = np.flatnonzero(self.signs[:, label])
        return by_problem[problems] * self.signs[problems, label, None]

    def get_score_weights(self, label: int, competitor: int) -> Array:
        """Return the weight of each problem in the score of `label` against `competitor`."""
        if self.uses_voting:
            return self.signs[:, label] * np.abs(self.signs[:, competitor])
        return self.signs[:, label] if self.class_count == 2 else np.eye(self.class_count)[label]

    def compute_vote_scores(self, decision_values: Array) -> Array:
        """Return votes of shape (rows, classes), with ties broken by the mean pairwise value."""
        if not self.uses_voting:
            return self.compute_class_scores(decision_values)
        means = decision_values @ (self.signs / (self.class_count - 1))
        tie_breaks = means / (3 * (np.abs(means) + 1))  # As scikit-learn: under a third of a vote.
        return self._count_votes(decision_values) + tie_breaks

    def _count_votes(self, decision_values: Array) -> Array:
        """Return the number of pairwise wins, of shape (rows, classes)."""
        first_won = (decision_values >= 0).astype(np.float32)
        # The signs count wins as the first of a pair, and losses as the second; class c is the
        # second c times.
        second_counts = np.arange(self.class_count, dtype=np.float32)
        return first_won @ self.signs.astype(np.float32) + second_counts

    def predict(self, decision_values: Array) -> Array:
        """Return the predicted class index of each row."""
        if self.class_count == 2:
            return (decision_values[:, 0] > 0).astype(np.intp)
        if not self.uses_voting:
            return decision_values.argmax(axis=1)
        votes = self._count_votes(decision_values)
        labels = votes.argmax(axis=1)
        contested = np.flatnonzero(votes[np.arange(len(votes)), labels] < self.class_count - 1)
        labels[contested] = self.compute_vote_scores(decision_values[contested]).argmax(axis=1)
        return labels

    def to_predictions(self, decision_values: Array, y: Array) -> ClassificationPredictions:
        """Return the predicted classes and class scores, together with the true `y`."""
        y_score = self.compute_class_scores(decision_values)
        return ClassificationPredictions(y, self.predict(decision_values), y_score)

    def get_problem_names(self, classes: list[str]) -> list[str]:
        """Return each binary problem's display name, with its positive class first."""
        if self.name == "ovr" and self.class_count > 2:
            return [f"{name} vs the rest" for name in classes]
        return [f"{classes[signs.argmax()]} vs {classes[signs.argmin()]}" for signs in self.signs]


# The single decision function of a regression or a one-class SVM. It predicts no class.
SINGLE_FUNCTION = MulticlassStrategy("ovr", 1)


@cache
def _make_sign_matrix(strategy: str, class_count: int) -> Array:
    identity = np.eye(class_count)
    if class_count == 2:
        return np.array([[-1.0, 1.0]])
    if strategy == "ovr":
        return 2 * identity - 1
    first, second = np.triu_indices(class_count, 1)
    return identity[first] - identity[second]


def compute_balanced_weights(
    y: Array, class_count: int, sample_weight: Array | None = None
) -> Array:
    """Return the class weights, of shape (class_count,), that equalize the classes' totals.

    With `sample_weight`, a weight of 2 is equivalent to a repeated row. The pipeline passes it;
    the estimators do not, as `sklearn.svm.SVC` does not.
    """
    totals = np.bincount(y, sample_weight, class_count)
    return totals.mean() / np.where(totals > 0, totals, 1)
