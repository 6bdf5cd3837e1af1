import doctest
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from pipeline.data.target import Target
from pipeline.estimators import search_cv
from pipeline.estimators.search_cv import SVMCV
from pipeline.estimators.svc import SVM
from pipeline.tasks.classification.task import ClassificationTask
from tests.support import run_process

X, CODES = make_classification(300, 6, n_informative=4, flip_y=0.1, random_state=0)
Y = np.array(["no", "yes"])[CODES]
CS, GAMMAS = [0.5, 8], [0.05, 0.4]
FRAME = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(300)[::-1])


def score_accuracy(model, X, y):
    return np.mean(model.predict(X) == y)


def score_by_column(model, X, y):
    return np.average(model.predict(X) == y, weights=X["a"].abs())


def assert_matches_grid_search(X=X, y=Y, fit=None, class_weight=None, **options):
    actual = SVMCV(CS, GAMMAS, class_weight=class_weight, **options).fit(X, y, **fit or {})
    svc = SVC(class_weight=class_weight, break_ties=True)
    reference = GridSearchCV(svc, {"C": CS, "gamma": GAMMAS}, **options).fit(X, y, **fit or {})
    assert actual.cv_results_["params"] == reference.cv_results_["params"]
    expected = reference.cv_results_["mean_test_score"]
    assert actual.cv_results_["mean_test_score"] == pytest.approx(expected, abs=0.004)
    assert actual.best_params_ == reference.best_params_
    assert np.mean(actual.predict(X) == reference.predict(X)) > 0.99


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cv": TimeSeriesSplit(3), "scoring": "roc_auc"},
        {"cv": ShuffleSplit(3, random_state=0), "scoring": "recall_macro"},
        {"cv": GroupKFold(3), "fit": {"groups": np.arange(300) // 10}},
        {"scoring": make_scorer(fbeta_score, beta=2, pos_label="yes")},
        {"fit": {"sample_weight": np.arange(300) % 3 + 0.5}},
        {"class_weight": {"yes": 3}, "n_jobs": 2},
        {"class_weight": "balanced", "fit": {"sample_weight": 1 + 4.0 * CODES}},
        {"scoring": "roc_auc", "fit": {"sample_weight": 1 + 4.0 * (X[:, 0] > 0)}},
        {"X": X[:150].repeat(2, axis=0), "y": Y[:150].repeat(2), "scoring": score_accuracy},
        {"X": FRAME, "scoring": score_by_column},
        {"X": sparse.csr_matrix(X), "class_weight": "balanced"},
        {"y": np.sort(np.arange(300) % 3), "X": X[np.argsort(X[:, 0])], "cv": KFold(3)},
    ],
)
def test_results_match_grid_search_cv(options):
    assert_matches_grid_search(**options)


def test_guided_search_adapts_to_the_feature_scale_and_is_calibrated():
    X, y = make_classification(3000, 6, class_sep=0.7, random_state=1)
    search = SVMCV().fit(1000 * X[:1000], y[:1000])
    assert (
        search.score(1000 * X[1000:], y[1000:])
        > SVC().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) - 0.01
    )
    probabilities = search.predict_proba(1000 * X[1000:])
    is_correct = probabilities.argmax(axis=1) == y[1000:]
    assert probabilities.max(axis=1).mean() == pytest.approx(is_correct.mean(), abs=0.03)


def test_probability_scorer_is_supported():
    assert -0.6 < SVMCV(CS, GAMMAS, scoring="neg_log_loss").fit(X, Y).best_score_ < 0


def test_estimator_checks_and_doctests_pass():
    results = check_estimator(SVMCV([1, 10], ["scale"], cv=2), on_skip=None)
    assert {result["status"] for result in results} <= {"passed", "skipped"}
    assert doctest.testmod(search_cv) == (0, 2)


def test_fit_prints_nothing_and_imports_neither_mlflow_nor_hydra():
    script = (
        "import sys; from pipeline.estimators.search_cv import SVMCV; "
        "SVMCV(cv=2).fit([[0], [1], [2], [3]], [0, 0, 1, 1]); "
        "print({'mlflow', 'hydra'} & set(sys.modules))"
    )
    assert run_process(sys.executable, "-c", script) == "set()\n"


def test_score_uses_the_scorer():
    search = SVMCV(CS, GAMMAS, scoring="f1").fit(X[:200], CODES[:200])
    expected = fbeta_score(CODES[200:], search.predict(X[200:]), beta=1)
    assert search.score(X[200:], CODES[200:]) == pytest.approx(expected)


def test_best_index_is_the_first_candidate_of_rank_one():
    search = SVMCV([100, 10], [0.5, 0.1]).fit(10 * np.c_[CODES] + X[:, :1] / 100, Y)
    assert search.cv_results_["rank_test_score"].tolist() == [1, 1, 1, 1]
    assert (search.best_index_, search.best_params_) == (0, {"C": 100, "gamma": 0.5})


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc"])
def test_labels_of_negligible_weight_do_not_affect_the_guided_search(scoring):
    weights = np.where(np.arange(300) % 2, 1e-9, 1)
    original, flipped = (
        SVMCV(cv=KFold(3), scoring=scoring).fit(X, y, weights)
        for y in (CODES, np.where(weights < 1, 1 - CODES, CODES))
    )
    assert flipped.best_params_ == pytest.approx(original.best_params_)


def test_probability_scorer_is_not_calibrated_on_validation_rows():
    train, validation = np.arange(200), np.arange(200, 300)
    flipped = np.r_[CODES[train], 1 - CODES[validation]]
    search = SVMCV([1], [0.1], cv=[(train, validation)], scoring="neg_log_loss")
    assert search.fit(X, flipped).best_score_ < -1


def test_probability_scorer_rejects_a_class_with_one_training_row():
    with pytest.raises(ValueError, match="'rare' has 1"):
        SVMCV(CS, GAMMAS, cv=2, scoring="neg_log_loss").fit(X, ["rare"] * 2 + ["common"] * 298)


def test_best_estimator_rejects_reordered_columns():
    search = SVMCV([1], [0.1]).fit(FRAME, Y)
    with pytest.raises(ValueError, match="same order"):
        search.best_estimator_.predict(FRAME.iloc[:, ::-1])


def test_metadata_routing_passes_groups_to_the_splitter():
    groups = np.arange(300) // 10
    expected = SVMCV(CS, GAMMAS, cv=GroupKFold(3))
    expected.fit(StandardScaler().fit_transform(X), Y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(StandardScaler(), sklearn.clone(expected)).fit(X, Y, groups=groups)
    assert model[-1].best_score_ == expected.best_score_


@pytest.mark.parametrize("estimator_class", [SVM, SVMCV])
@pytest.mark.parametrize("scale", [1e25, 1e-30])
def test_extreme_feature_magnitudes_are_rejected(estimator_class, scale):
    with pytest.raises(ValueError, match="StandardScaler"):
        estimator_class().fit(scale * X, Y)


def test_pipeline_balances_weighted_rows_as_repeated_rows():
    counts = 1 + 4 * CODES
    weighted, repeated = (
        ClassificationTask(2).compute_class_weights("balanced", Target.from_class_indices(*arrays))
        for arrays in ([CODES, counts], [CODES.repeat(counts)])
    )
    assert weighted == pytest.approx(repeated)
