"""The registry of metrics: each one's display name, direction, range and formula."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pipeline.metrics import formulas
from pipeline.metrics.formulas import (
    POSITIVE_CLASS,
    ConfusionCounts,
    ErrorSums,
    RankedCounts,
    compute_macro_average,
)
from pipeline.utils.arrays import Array

_UNBOUNDED = (0.0, math.inf)
_SIGNED = (-1.0, 1.0)
_MIN_INTEGER_SCORE = 1000  # From here on, four significant digits need no decimals.


@dataclass(frozen=True)
class Metric:
    """The definition of a metric.

    A metric with a formula can be searched on and bootstrapped. `label_formula` takes the counts
    of a confusion matrix, and `ranking_formula` the counts by rank of one class against the rest.
    """

    display_name: str
    bounds: tuple[float, float] = (0.0, 1.0)
    greater_is_better: bool = True
    label_formula: Callable[[ConfusionCounts], Array] | None = None
    ranking_formula: Callable[[RankedCounts], Array] | None = None
    is_macro_average: bool = False  # Each class counts equally, however few rows it has.
    error_formula: Callable[[ErrorSums], Array] | None = None  # Of a regression.
    has_target_units: bool = False

    def format(self, score: float, digits: int = 3) -> str:
        """Format a score: `digits` decimals, or four significant digits in the target's units."""
        if not self.has_target_units:
            return f"{score:z.{digits}f}"
        return f"{score:,.0f}" if abs(score) >= _MIN_INTEGER_SCORE else f"{score:.4g}"

    @property
    def sign(self) -> int:
        """The factor that turns a score into a value to maximize."""
        return 1 if self.greater_is_better else -1

    @property
    def depends_on_threshold(self) -> bool:
        return self.label_formula is not None


METRICS = {
    "accuracy": Metric("accuracy", label_formula=formulas.compute_accuracy),
    "balanced_accuracy": Metric(
        "balanced accuracy",
        label_formula=lambda counts: compute_macro_average(formulas.compute_recalls(counts)),
        is_macro_average=True,
    ),
    "f1_macro": Metric(
        "macro F1",
        label_formula=lambda counts: compute_macro_average(formulas.compute_f1_scores(counts)),
        is_macro_average=True,
    ),
    "mcc": Metric("MCC", _SIGNED, label_formula=formulas.compute_mcc),
    "roc_auc": Metric("ROC AUC", ranking_formula=formulas.compute_roc_auc, is_macro_average=True),
    "average_precision": Metric(
        "average precision",
        ranking_formula=formulas.compute_average_precision,
        is_macro_average=True,
    ),
    "precision": Metric(
        "precision",
        label_formula=lambda counts: formulas.compute_precisions(counts)[POSITIVE_CLASS],
    ),
    "recall": Metric(
        "recall", label_formula=lambda counts: formulas.compute_recalls(counts)[POSITIVE_CLASS]
    ),
    "f1": Metric(
        "F1", label_formula=lambda counts: formulas.compute_f1_scores(counts)[POSITIVE_CLASS]
    ),
    "false_positive_rate": Metric(
        "false positive rate",
        greater_is_better=False,
        label_formula=lambda counts: 1 - formulas.compute_recalls(counts)[1 - POSITIVE_CLASS],
    ),
    "log_loss": Metric("log loss", _UNBOUNDED, greater_is_better=False),
    "calibration_error": Metric("calibration error", greater_is_better=False),
    "cost": Metric("misclassification cost", _UNBOUNDED, greater_is_better=False),
    "rate": Metric("predicted positive rate"),
    "ks": Metric("KS"),
    "gini": Metric("Gini", _SIGNED),
    "rmse": Metric(
        "RMSE",
        _UNBOUNDED,
        greater_is_better=False,
        error_formula=lambda sums: (sums.squared_error / sums.weight) ** 0.5,
        has_target_units=True,
    ),
    "mae": Metric(
        "MAE",
        _UNBOUNDED,
        greater_is_better=False,
        error_formula=lambda sums: sums.absolute_error / sums.weight,
        has_target_units=True,
    ),
    "r2": Metric("R²", (-math.inf, 1.0), error_formula=formulas.compute_r2),
    "interval_coverage": Metric("prediction interval coverage"),
}


def get_display_name(name: str) -> str:
    """Return a metric's name as it is written in a sentence."""
    return METRICS[name].display_name if name in METRICS else name.replace("_", " ")


def format_with_interval(score: float, interval: Sequence[float], name: str = "accuracy") -> str:
    """Format a score of the metric `name` and its interval, as in `0.812 (0.770 to 0.851)`."""
    value, low, high = map(METRICS[name].format, [score, *interval])
    return "unknown" if math.isnan(score) else f"{value} ({low} to {high})"
