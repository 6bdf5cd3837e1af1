"""The objective of the `decision` settings, and the decision threshold that meets it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pipeline.config.fields import DecisionSettings
from pipeline.metrics.formulas import POSITIVE_CLASS
from pipeline.metrics.sample_weights import fill_weights
from pipeline.metrics.thresholds import ThresholdCurve
from pipeline.tasks.classification.labels import get_class_index
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError

RATE_TOLERANCE = 0.1  # The relative error within which a predicted positive rate counts as met.
_MIN_PREDICTED_POSITIVES = 10  # The precision of fewer rows is noise.
_OUTER_OFFSET = 1.0  # One margin beyond the extreme decision value, to predict all rows or none.
_BANDWIDTH_FACTOR = 0.3  # Of the standard deviation. Half or twice it cost more on real tables.
_WINSORIZING_QUANTILES = (0.01, 0.99)  # A linear model's decision values are unbounded.
_QUANTILES_PER_CLASS = 100  # Candidate thresholds lie between these quantiles of each class.


@dataclass(frozen=True)
class DecisionRule:
    """How decision values become labels. The defaults are the SVM's own rule.

    Attributes:
        threshold: For two classes, the decision value above which a row is positive.
        misclassification_costs: By true class. With more than two classes, they decide the label.
        is_reachable: Whether the objective was met on the rows that chose the threshold.
    """

    threshold: float = 0.0
    misclassification_costs: Array | None = None
    is_reachable: bool = True


@dataclass(frozen=True)
class ThresholdObjective:
    """`kind` is cost, with costs by class; or precision, recall or rate, with a `target`."""

    kind: str
    target: float = np.nan
    misclassification_costs: Array | None = None  # By true class.

    @classmethod
    def from_settings(
        cls, settings: DecisionSettings, classes: list[str]
    ) -> ThresholdObjective | None:
        """Return None if no objective is set. Raises if these classes do not allow it."""
        kind = settings.kind
        if kind is None:
            return None
        if kind == "cost":
            costs = np.ones(len(classes))
            for name, cost in settings.cost.items():
                costs[get_class_index(name, classes, "decision.cost")] = cost
            return cls(kind, misclassification_costs=costs)
        if len(classes) != 2:
            raise InputError(
                f"decision.{kind} is for two classes, and there are {len(classes)}. "
                "Use decision.cost, or merge classes with data.relabel."
            )
        return cls(kind, getattr(settings, kind))

    def fit_decision_rule(
        self, decision_values: Array, y: Array, sample_weight: Array | None = None
    ) -> DecisionRule:
        """Choose the rule on held-out `decision_values` of shape (rows, problems)."""
        costs = self.misclassification_costs
        if decision_values.shape[1] > 1:
            return DecisionRule(misclassification_costs=costs)
        scores = decision_values[:, 0]
        if costs is not None:
            return DecisionRule(_minimize_cost(scores, y, costs, sample_weight), costs)
        curve = ThresholdCurve.from_scores(scores, y, sample_weight)
        index, is_reachable = _CHOOSERS[self.kind](curve, self.target)
        return DecisionRule(_get_threshold(curve, index), is_reachable=is_reachable)


def _minimize_cost(
    scores: Array, y: Array, misclassification_costs: Array, sample_weight: Array | None
) -> float:
    """Return the threshold of least cost under kernel-smoothed scores.

    Without smoothing it would follow the noise of single rows. A threshold on the probabilities
    would be as stable, but trusts the sigmoid, which may fit badly just there.
    """
    false_positive_cost, false_negative_cost = misclassification_costs
    savings = np.where(y == POSITIVE_CLASS, false_negative_cost, -false_positive_cost)
    savings = savings * fill_weights(sample_weight, len(y))
    std = scores.clip(*np.quantile(scores, _WINSORIZING_QUANTILES)).std() or 1.0
    bandwidth = _BANDWIDTH_FACTOR * std * len(scores) ** -0.2  # Silverman's rate.
    levels = np.linspace(0, 1, _QUANTILES_PER_CLASS)
    quantiles = np.unique([np.quantile(scores[y == label], levels) for label in np.unique(y)])
    midpoints = (quantiles[1:] + quantiles[:-1]) / 2
    thresholds = [quantiles[-1] + _OUTER_OFFSET, *midpoints, quantiles[0] - _OUTER_OFFSET]

    def compute_savings(threshold: float) -> float:
        return (savings * expit((scores - threshold) / bandwidth)).sum()

    return float(max(thresholds, key=compute_savings))


def _choose_for_precision(curve: ThresholdCurve, target: float) -> tuple[int, bool]:
    """Choose the highest recall at that precision or, if none has it, the highest precision."""
    is_eligible = curve.predicted_positives >= min(_MIN_PREDICTED_POSITIVES, curve.positive_count)
    lower_bound = _compute_wilson_lower_bound(curve.precision, curve.predicted_positives)
    for precision in (lower_bound, curve.precision):
        meets_target = is_eligible & (precision >= target)
        if meets_target.any():
            return _find_masked_argmax(curve.true_positives, meets_target), True
    return _find_masked_argmax(lower_bound, is_eligible), False


def _choose_for_recall(curve: ThresholdCurve, target: float) -> tuple[int, bool]:
    """Choose the highest precision at that recall. Any recall is reachable."""
    meets_target = _compute_wilson_lower_bound(curve.recall, curve.positive_count) >= target
    if not meets_target.any():
        meets_target = curve.true_positives == curve.positive_count
    precision = _compute_wilson_lower_bound(curve.precision, curve.predicted_positives)
    return _find_masked_argmax(precision, meets_target), True


def _choose_for_rate(curve: ThresholdCurve, target: float) -> tuple[int, bool]:
    errors = np.abs(curve.rate - target)
    resolution = 1 / curve.predicted_positives[-1]
    return int(errors.argmin()), bool(errors.min() <= max(resolution, RATE_TOLERANCE * target))


# Each returns an index into the curve, and whether the target is met there.
_CHOOSERS = {
    "precision": _choose_for_precision,
    "recall": _choose_for_recall,
    "rate": _choose_for_rate,
}


def _compute_wilson_lower_bound(proportion: Array, row_count: Array | float) -> Array:
    """Return Wilson's bound at one standard error.

    A threshold that only just meets a target would miss it on new rows half of the time.
    """
    half_width = np.sqrt(row_count * proportion * (1 - proportion) + 1 / 4)
    return (row_count * proportion + 1 / 2 - half_width) / (row_count + 1)


def _find_masked_argmax(values: Array, mask: Array) -> int:
    """Return the first maximum, which is the threshold with the fewest predicted positives."""
    return int(np.argmax(np.where(mask, values, -np.inf)))


def _get_threshold(curve: ThresholdCurve, index: int) -> float:
    """Return the midpoint between the lowest positive score and the highest negative one."""
    if index == len(curve.scores) - 1:
        return float(curve.scores[-1] - _OUTER_OFFSET)
    return float(curve.scores[index : index + 2].mean())
