"""Find suspected label errors: misclassified rows with few same-class neighbors."""

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from pipeline.cross_validation.fold_data import FoldData
from pipeline.search.trials import Trial
from pipeline.splitting.training_set import FULL_TRAINING_SET
from pipeline.utils.arrays import Array, get_evenly_spaced_indices

# A row is compared with as many neighbors as would contain this many of its class by chance.
_EXPECTED_SAME_CLASS_COUNT = 5
_NEIGHBOR_COUNT_RANGE = (10, 500)
_MAX_SAME_CLASS_RATIO = 0.2  # Of a suspect's same-class fraction to its class's prior.
# Beyond these limits, a class's suspects are ordinary rows and are not reported.
_MAX_SUSPECTS_PER_ROW = 0.2  # With more, the class is an event that can occur in any row.
_MIN_SUSPECTS_PER_ERROR = 0.4  # With fewer, they are the tail of overlapping classes.
_MAX_SUSPECTS = 5000  # More than anyone reviews.
_MAX_NEIGHBOR_CANDIDATES = 10_000  # The search time is proportional to them.


def find_suspect_labels(
    trial: Trial, fold_data: FoldData, classes: list[str], row_numbers: Array
) -> pd.DataFrame:
    """Return the suspects among the out-of-fold rows of `trial`, by ascending margin."""
    out_of_fold = trial.cv_result.out_of_fold
    y_true, y_pred = out_of_fold.predictions.y_true, out_of_fold.predictions.y_pred
    y_score = out_of_fold.predictions.y_score
    errors = np.flatnonzero(y_pred != y_true)
    margins = y_score[errors, y_true[errors]] - y_score[errors, y_pred[errors]]
    errors = errors[np.argsort(margins, kind="stable")[:_MAX_SUSPECTS]]
    y_error = y_true[errors]
    class_counts = np.bincount(y_true, minlength=len(classes))
    priors = class_counts[y_error] / len(y_true)
    scaling, indices = trial.params.categorical.scaling, out_of_fold.indices[errors]
    same_class_fractions = _compute_same_class_fractions(fold_data, scaling, indices, priors)
    is_suspect = same_class_fractions <= _MAX_SAME_CLASS_RATIO * priors
    suspect_counts = np.bincount(y_error[is_suspect], minlength=len(classes))
    error_counts = np.bincount(y_error, minlength=len(classes))
    is_suspect &= (suspect_counts <= _MAX_SUSPECTS_PER_ROW * class_counts)[y_error]
    is_suspect &= (suspect_counts >= _MIN_SUSPECTS_PER_ERROR * error_counts)[y_error]
    class_names = np.array(classes, object)
    return pd.DataFrame(
        {
            "row": row_numbers[indices[is_suspect]],
            "label": class_names[y_error[is_suspect]],
            "likelier": class_names[y_pred[errors[is_suspect]]],
            "neighbours_against": 1 - same_class_fractions[is_suspect],
        }
    )


def _compute_same_class_fractions(
    fold_data: FoldData, scaling: str, indices: Array, priors: Array
) -> Array:
    """Return, for each row in `indices`, the fraction of its nearest neighbors in its class."""
    if not len(indices):
        return np.zeros(0)
    candidates = get_evenly_spaced_indices(len(fold_data), _MAX_NEIGHBOR_CANDIDATES)
    counts = np.rint(_EXPECTED_SAME_CLASS_COUNT / priors).clip(*_NEIGHBOR_COUNT_RANGE)
    counts = np.minimum(counts, len(candidates) - 1).astype(int)
    estimator = NearestNeighbors(n_neighbors=counts.max() + 1, algorithm="brute")
    estimator.fit(fold_data.source.transform(FULL_TRAINING_SET, scaling, candidates))
    X = fold_data.source.transform(FULL_TRAINING_SET, scaling, indices)
    neighbors = candidates[estimator.kneighbors(X, return_distance=False)]
    self_last_order = np.argsort(neighbors == indices[:, None], axis=1, kind="stable")
    neighbors = np.take_along_axis(neighbors, self_last_order, axis=1)[:, :-1]
    is_same_class = fold_data.target.values[neighbors] == fold_data.target.values[indices, None]
    return is_same_class.cumsum(axis=1)[np.arange(len(indices)), counts - 1] / counts
