"""The default model as scikit-learn estimators."""

import pickle
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GroupKFold
from sklearn.utils.estimator_checks import estimator_checks_generator

from pipeline import AutoOneClassSVM, AutoSVC, AutoSVR, load_model
from tests.support import make_mixed_table, run_process, train

TABLE = make_mixed_table(120)
X, Y = TABLE.drop(columns="y"), TABLE.y
FAST = {"kernel": "linear", "cv": 2}


@pytest.fixture(scope="module")
def classifier():
    return AutoSVC(cv=2).fit(X, Y)


def test_classifier_equals_the_model_of_the_command(classifier):
    TABLE[:30].assign(年龄=19).to_parquet("test.parquet")
    TABLE.to_parquet("train.parquet")
    run = train("train.parquet", "data.test_path=test.parquet", "split.folds=2", until="evaluate")
    predictor = load_model(run.root)
    expected = predictor.predict(X)
    probabilities = expected[[f"probability_{name}" for name in classifier.classes_]].to_numpy()
    for estimator in (classifier, predictor.to_estimator()):
        assert estimator.predict(X).tolist() == expected.prediction.tolist()
        np.testing.assert_array_equal(estimator.predict_proba(X), probabilities)
    assert list(classifier.dropped_columns_) == ["id"]


def test_regressor_equals_the_model_of_the_command():
    y = X["年龄"] + 9.5 * (X.code == "02") + np.random.default_rng(0).normal(size=len(X))
    X.assign(y=y).to_parquet("train.parquet")
    X[:30].assign(年龄=19, y=y).to_parquet("test.parquet")
    overrides = "data.test_path=test.parquet", "split.folds=2", "model.kernel=linear"
    predictor = load_model(train("train.parquet", *overrides, until="evaluate").root)
    expected = predictor.predict(X)
    for estimator in (AutoSVR(**FAST).fit(X, y), predictor.to_estimator()):
        assert estimator.score(X, y) > 0.95
        np.testing.assert_array_equal(estimator.predict(X), expected.prediction)
        bounds = expected[["prediction_low", "prediction_high"]]
        np.testing.assert_array_equal(estimator.predict_interval(X), bounds)


def test_anomaly_detector_equals_the_model_of_the_command():
    new = X[:20].assign(年龄=[400] * 10 + X["年龄"][10:20].tolist())
    X.to_parquet("train.parquet")
    new[:10].to_parquet("test.parquet")
    overrides = "task=anomaly", "data.target=null", "data.test_path=test.parquet", "split.folds=2"
    predictor = load_model(train("train.parquet", *overrides, until="evaluate").root)
    expected = predictor.predict(new)
    for estimator in (AutoOneClassSVM(cv=2).fit(X), predictor.to_estimator()):
        assert estimator.predict(new).tolist() == [-1] * 10 + [1] * 10
        np.testing.assert_array_equal(estimator.score_samples(new), -expected.score)
        np.testing.assert_array_equal(estimator.predict_p_value(new), expected.p_value)
    explanation = estimator.explain(new[:2])
    assert explanation.feature_names[explanation.values[0].argmin()] == "年龄"


def test_arrow_table_gives_the_predictions_of_a_dataframe(classifier):
    table = pa.Table.from_pandas(X)
    np.testing.assert_array_equal(classifier.predict_proba(table), classifier.predict_proba(X))


@pytest.mark.parametrize("labels", [("a", "b"), ("b", "a"), (True, False), ("NA", "")])
def test_outputs_follow_sorted_classes_whichever_is_the_minority(labels):
    y = np.where(Y == "健康", *labels)
    estimator = AutoSVC(**FAST).fit(X, y)
    decision_values = estimator.decision_function(X)
    assert estimator.classes_.tolist() == sorted(labels)
    assert estimator.score(X, y) > 0.85
    assert np.array_equal(estimator.predict(X), estimator.classes_[(decision_values > 0) * 1])
    assert np.corrcoef(decision_values, estimator.predict_proba(X)[:, 1])[0, 1] > 0.7
    explanation = estimator.explain(X[:3])
    sums = explanation.base_values + explanation.values.sum(axis=1)
    assert sums == pytest.approx(decision_values[:3], abs=1e-4)


def test_classifier_pickles_and_supports_inspection(classifier):
    restored = pickle.loads(pickle.dumps(classifier))
    np.testing.assert_array_equal(restored.predict_proba(X), classifier.predict_proba(X))
    importances = permutation_importance(classifier, X, Y, n_repeats=2, random_state=0)
    assert X.columns[importances.importances_mean.argmax()] == "weight (kg)"
    result = partial_dependence(classifier, X, ["code"], categorical_features=["code"])
    assert result["average"].argmax() == 1  # The code 02 raises the risk.


def test_groups_prevent_an_optimistic_score():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 4)
    table = pd.DataFrame({"site": [f"site {group}" for group in groups], "x": rng.normal(size=160)})
    y = rng.integers(2, size=40)[groups]
    interleaved = [(np.arange(0, 160, 2), np.arange(1, 160, 2))]
    assert AutoSVC(kernel="linear", cv=interleaved).fit(table, y).best_score_ > 0.95
    for cv in (2, GroupKFold(2)):
        assert AutoSVC(kernel="linear", cv=cv).fit(table, y, groups=groups).best_score_ < 0.7


def test_rows_of_weight_zero_do_not_affect_the_fit():
    is_kept = np.arange(len(X)) % 3 > 0
    estimator = AutoSVC(**FAST).fit(X, Y.where(is_kept, "other"), sample_weight=is_kept * 1.0)
    assert estimator.classes_.tolist() == ["健康", "患病"]
    assert estimator.score(X, Y) > 0.85


@pytest.mark.parametrize(
    ("params", "message"),
    [({"scoring": "f7"}, "scoring"), ({"kernel": "cubic"}, "kernel"), ({"effort": 0}, "effort")],
)
def test_invalid_parameter_raises(params, message):
    with pytest.raises(ValueError, match=message):
        AutoSVC(**params).fit(X, Y)


def test_class_with_one_row_is_named():
    with pytest.raises(ValueError, match="singleton"):
        AutoSVC(**FAST).fit(X, Y.where(Y.index > 0, "singleton"))


def test_fit_is_silent_writes_no_file_and_imports_neither_mlflow_nor_hydra(tmp_path):
    script = (
        "import sys; from pipeline import AutoSVC; "
        "AutoSVC(kernel='linear', cv=2).fit([[0.5], [1], [2], [3]], [0, 0, 1, 1]); "
        "print({'mlflow', 'hydra'} & set(sys.modules))"
    )
    assert run_process(sys.executable, "-c", script) == "set()\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("estimator", "prefix"),
    [
        (AutoSVC(**FAST), "check_"),  # Covers the shared base class.
        (AutoSVR(**FAST), "check_regressors"),
        (AutoOneClassSVM(false_positive_rate=0.2, cv=2), "check_outliers"),
    ],
    ids=repr,
)
def test_scikit_learn_estimator_checks_pass(estimator, prefix):
    # Preprocessing counts rows, so a weight of 2 is not a repeated row. The other needs array API.
    excluded = ("check_sample_weight_equivalence", "check_array_api")
    checks = [
        (instance, check)
        for instance, check in estimator_checks_generator(estimator)
        if (name := getattr(check, "func", check).__name__).startswith(prefix)
        and not name.startswith(excluded)
    ]
    assert checks
    for instance, check in checks:
        check(instance)
