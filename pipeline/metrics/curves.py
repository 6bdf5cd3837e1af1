"""Per-class scores, and the ROC, precision-recall and calibration curves of the test rows."""

import numpy as np
import pandas as pd

from pipeline.metrics.classification import ClassificationPredictions
from pipeline.metrics.formulas import RankedCounts
from pipeline.metrics.probabilities import compute_reliability_curve
from pipeline.utils.arrays import Array, get_evenly_spaced_indices

_CURVE_POINT_COUNT = 200  # Along each axis: about one for every pixel or two of its figure.


def build_class_table(predictions: ClassificationPredictions, classes: list[str]) -> pd.DataFrame:
    """Return the `rows`, `precision` and `recall` of each `class`."""
    return pd.DataFrame(
        {
            "class": classes,
            "rows": predictions.compute_confusion_matrix().sum(axis=1),
            "precision": predictions.compute_precisions(),
            "recall": predictions.compute_recalls(),
        }
    )


def build_curve_table(
    predictions: ClassificationPredictions, probabilities: Array, classes: list[str]
) -> pd.DataFrame:
    """Return points `x`, `y` of each `curve`: "calibration", and "roc" and "pr" by `class`."""
    parts = []
    if probabilities.size:
        bins = compute_reliability_curve(
            probabilities, predictions.y_true, predictions.sample_weight
        )
        calibration = {"x": bins.predicted, "y": bins.observed, "rows": bins.row_count}
        parts.append(pd.DataFrame({"curve": "calibration", **calibration}))
    for label in predictions.ranked_classes:
        counts = predictions.count_by_rank(label)
        if not (counts.positives.any() and counts.negatives.any()):
            continue
        true_positives, false_positives = _subsample_thresholds(counts)
        recall = true_positives / true_positives[-1]
        precision = true_positives / (true_positives + false_positives)
        roc = {"x": np.append(0, false_positives / false_positives[-1]), "y": np.append(0, recall)}
        has_positives = true_positives > 0  # A leading false positive would draw a spike.
        pr = {"x": recall[has_positives], "y": precision[has_positives]}
        parts.append(pd.DataFrame({"curve": "roc", "class": classes[label], **roc}))
        parts.append(pd.DataFrame({"curve": "pr", "class": classes[label], **pr}))
    return pd.concat(parts).reindex(columns=["curve", "x", "y", "rows", "class"])


def _subsample_thresholds(counts: RankedCounts) -> tuple[Array, Array]:
    """Return true and false positives at descending thresholds, evenly spaced in both."""
    has_rows = counts.positives + counts.negatives > 0
    totals = counts.positives[has_rows].cumsum(), counts.negatives[has_rows].cumsum()
    indices = [get_evenly_spaced_indices(len(totals[0]), _CURVE_POINT_COUNT)]
    for total in totals:
        indices.append(np.searchsorted(total, np.linspace(0, total[-1], _CURVE_POINT_COUNT)))
    kept = np.unique(np.concatenate(indices))
    return totals[0][kept], totals[1][kept]
