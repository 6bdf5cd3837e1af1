from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit, cross_val_score
from sklearn.svm import SVC

from pipeline.cross_validation import fold_job
from pipeline.cross_validation.executor import CVExecutor
from pipeline.cross_validation.fold_data import FoldData, PrecomputedFeatures
from pipeline.cross_validation.fold_job import DetailLevel, SharedJobData
from pipeline.cross_validation.hyperparameters import (
    CategoricalParams,
    Fidelity,
    Hyperparameters,
    PathRequest,
)
from pipeline.cross_validation.results import CVResult, FoldResult
from pipeline.data.target import Target
from pipeline.splitting.training_set import SYNTHETIC_ROW, Fold
from pipeline.tasks.classification.task import ClassificationTask

X, Y = make_classification(400, 6, weights=[0.8], random_state=0)
PARAMS = Hyperparameters(CategoricalParams(), 0.2, 10.0)


def make_fold_data(cv, **options):
    return FoldData(
        PrecomputedFeatures(X),
        Target.from_class_indices(Y),
        [Fold(*sides) for sides in cv.split(X)],
        **options,
    )


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3), RepeatedKFold(n_repeats=2, random_state=0)])
def test_any_list_of_splits_scores_as_in_scikit_learn(cv):
    fold_data = make_fold_data(cv)
    executor = CVExecutor(
        SharedJobData(fold_data, ClassificationTask(2), "accuracy"), thread_count=2
    )
    (path,) = executor.cross_validate(
        "", [PathRequest(PARAMS, (1.0, 10.0), fold_data.full_fidelity)], DetailLevel.PREDICTIONS
    )
    for C, validation in zip((1, 10), path, strict=True):
        expected = cross_val_score(SVC(C=C, gamma=0.2), X, Y, cv=cv)
        assert list(validation.scores_by_fold.values()) == pytest.approx(expected)
    validated = np.concatenate([fold.validation_indices for fold in fold_data.folds])
    assert sorted(path[-1].out_of_fold.indices) == sorted(validated)


@pytest.mark.parametrize(("cv", "used"), [(TimeSeriesSplit(4), [2, 3]), (KFold(3), [0, 1])])
def test_reduced_time_series_folds_are_the_latest(cv, used):
    fold_data = make_fold_data(cv)
    request = PathRequest.from_single_C(PARAMS, replace(fold_data.full_fidelity, fold_count=2))
    [[validation]] = CVExecutor(
        SharedJobData(fold_data, ClassificationTask(2), "accuracy")
    ).cross_validate("", [request])
    expected = cross_val_score(SVC(C=10, gamma=0.2), X, Y, cv=cv)
    assert validation.scores_by_fold == pytest.approx({fold: expected[fold] for fold in used})


def test_subsampling_and_smote_stay_within_the_fold():
    fold_data = make_fold_data(TimeSeriesSplit(3), smote_seed=0)
    for number, fold in enumerate(fold_data.folds):
        training = fold_data.get_train_batch(number, "none", 80)
        real = training.indices[training.indices != SYNTHETIC_ROW]
        assert len(real) == 80 < len(training)
        assert set(real) <= set(fold.train_indices)
        assert set(fold_data.get_validation_batch(number, "none", 50).indices) <= set(
            fold.validation_indices
        )
    assert fold_data.full_fidelity == Fidelity(300, 100, 3)


def test_standard_error_is_the_larger_of_row_and_fold_errors():
    def compute_error(scores):
        return CVResult([FoldResult(score, standard_error=0.02) for score in scores]).standard_error

    assert compute_error([0.8] * 4) == compute_error([0.8] * 4 + [np.nan]) == pytest.approx(0.01)
    assert compute_error([0.6, 0.8, 1.0]) == pytest.approx(0.2 / np.sqrt(3))


def test_prediction_in_blocks_gives_the_same_results(monkeypatch):
    fold_data = make_fold_data(KFold(2))
    executor = CVExecutor(
        SharedJobData(fold_data, ClassificationTask(2), "accuracy"), thread_count=1
    )
    request = PathRequest.from_single_C(PARAMS, fold_data.full_fidelity)

    def get_out_of_fold(detail_level):
        ((validation,),) = executor.cross_validate("", [request], detail_level)
        return validation.out_of_fold

    expected = get_out_of_fold(DetailLevel.PREDICTIONS)
    monkeypatch.setattr(fold_job, "_MAX_BLOCK_VALUES", 30)
    assert get_out_of_fold(DetailLevel.PREDICTIONS).decision_values == pytest.approx(
        expected.decision_values, abs=1e-4
    )
    labels_only = get_out_of_fold(DetailLevel.LABELS)
    assert labels_only.decision_values.size == 0
    assert np.array_equal(labels_only.predictions.y_pred, expected.predictions.y_pred)
