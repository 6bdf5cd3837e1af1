"""Regression through the stages, against scikit-learn's SVR, and its prediction intervals."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from pipeline import load_model
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import MetricValues
from pipeline.artifacts.records.run import SplitSummary, TuningResult
from pipeline.artifacts.serialization import load_dataclass
from pipeline.artifacts.verdict import Verdict
from pipeline.data.column_types import CategoricalColumn
from pipeline.data.schema import FeatureTable
from pipeline.data.target import Target
from pipeline.metrics.confidence_intervals import compute_intervals
from pipeline.metrics.regression import RegressionPredictions
from pipeline.metrics.standard_errors import compute_standard_errors
from pipeline.splitting.training_set import TrainingSet
from pipeline.tasks.regression.output import RegressionOutput
from pipeline.utils.errors import InputError
from tests.evaluation.support import evaluate
from tests.support import make_frame, train


def make_table(row_count=300, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    return make_frame(X, 2 * np.sin(X[:, 0]) + X[:, 1] + noise * rng.normal(size=row_count))


def split(table, *overrides):
    return train(table, *overrides, until="split")


def get_failed_checks(run):
    return {name for name, check in run.load_checks().items() if check.failed} - {"slow_prediction"}


def test_a_grid_cell_matches_sklearn_svr_in_the_targets_units():
    table = make_table().eval("y = 1e5 + 40 * y")
    run = evaluate(table, "tune.C=50", "tune.epsilon=3")
    part = run.read_table(Artifact.ROWS).part
    X, y = table.drop(columns="y"), table.y
    oracle = make_pipeline(StandardScaler(), SVR(C=50, gamma=0.3, epsilon=3))
    expected = oracle.fit(X[part == "train"], y[part == "train"]).predict(X[part == "test"])
    actual = load_model(run.root).predict(X[part == "test"])
    stored = run.read_table(Artifact.PREDICTIONS).astype(float)
    assert actual.prediction.to_numpy() == pytest.approx(expected, abs=0.3)
    for column in ("prediction", "prediction_low", "prediction_high"):
        assert stored[column].tolist() == pytest.approx(actual[column].tolist())
    metrics = run.load(MetricValues).root
    assert metrics["rmse"] == pytest.approx(
        root_mean_squared_error(stored.label, stored.prediction)
    )
    assert metrics["mae"] == pytest.approx(mean_absolute_error(stored.label, stored.prediction))
    assert metrics["r2"] == pytest.approx(r2_score(stored.label, stored.prediction))
    assert Verdict.from_run(run).usable
    assert not get_failed_checks(run)


def test_a_random_target_is_unusable():
    assert not Verdict.from_run(evaluate(make_table(noise=1000))).usable


def test_auto_chooses_regression_only_for_many_numeric_values():
    table = make_table()
    assert split(table).load(SplitSummary).task == "regression"
    assert split(table.round({"y": 0}).clip(-2, 2)).load(SplitSummary).task == "classification"
    with pytest.raises(InputError, match=r"model\.smote"):
        split(table, "model.smote=true")


def test_the_target_is_parsed_like_a_numeric_column():
    table = make_table()
    prices = (5000 + 500 * table.y).round(2)
    table["y"] = ["-999", "", *(f"${price:,.2f}" for price in prices[2:])]
    run = split(table, "data.missing=[-999]", "split.test_size=0")
    target = load_dataclass(TrainingSet, run.get_path(Artifact.TRAIN)).data.target
    assert target.values.tolist() == pytest.approx(prices[2:].tolist())


def test_a_monotone_copy_of_the_target_is_refused():
    table = make_table()
    with pytest.raises(InputError, match=r"data\.drop.*exponential"):
        split(table.assign(exponential=np.exp(table.y)))


def test_groups_are_detected_from_a_numeric_target():
    rng = np.random.default_rng(0)
    patients = rng.permutation(np.arange(400) % 80)
    table = make_table(400).assign(patient=[f"P{index}" for index in patients])
    table["y"] += 3 * rng.normal(size=80)[patients]
    part = split(table).read_table(Artifact.ROWS).part
    assert (part.groupby(patients).nunique() == 1).all()


@pytest.mark.parametrize("overrides", [[], ["data.time=day"]])
def test_a_trend_in_time_is_named(overrides):
    table = make_table().assign(day=pd.date_range("2024-01-01", periods=300))
    table["y"] += np.arange(300) / 20
    assert "trend" in get_failed_checks(evaluate(table, *overrides))


def test_outliers_and_skewness_are_named():
    table = make_table()
    assert "skewed_target" in get_failed_checks(evaluate(table.assign(y=np.exp(table.y))))
    table.loc[::100, "y"] += 100
    assert "outliers" in get_failed_checks(evaluate(table))


@pytest.mark.parametrize("driver", ["prediction", "numeric", "category"])
def test_intervals_cover_conditionally_and_widen_with_the_error(driver):
    rng = np.random.default_rng(0)
    X, y_pred, codes = rng.random((6000, 4)), rng.random(6000), rng.integers(2, size=6000)
    is_noisy = {"prediction": y_pred > 0.5, "numeric": X[:, 2] > 0.5, "category": codes == 1}[
        driver
    ]
    y = y_pred + np.where(is_noisy, 5, 1) * rng.normal(size=6000)
    features = FeatureTable(X, {"site": CategoricalColumn(codes, ["a", "b"])})
    target = Target.from_numbers(y[:2000])
    output = RegressionOutput.fit(y_pred[:2000], target, features.take(slice(2000)), 0.9)
    new = output.to_predictions(y_pred[:, None], y, features).take(np.arange(2000, 6000))
    widths, is_noisy = new.y_high - new.y_low, is_noisy[2000:]
    assert new.is_covered[is_noisy].mean() == pytest.approx(0.9, abs=0.05)
    assert new.is_covered[~is_noisy].mean() == pytest.approx(0.9, abs=0.05)
    # The true ratio is 5, but interpolation between the bins smooths the step.
    assert widths[is_noisy].mean() > 3.5 * widths[~is_noisy].mean()


def test_metric_intervals_and_standard_errors_match_the_sampling_distribution():
    rng = np.random.default_rng(0)
    expected = {"rmse": 1, "mae": (2 / np.pi) ** 0.5, "r2": 0.8}
    samples = [
        RegressionPredictions(y + rng.normal(size=80), y) for y in rng.normal(0, 2, (200, 80))
    ]
    intervals = [compute_intervals(sample, np.arange(80), 0) for sample in samples]
    for name, value in expected.items():
        assert np.mean([bounds[name][0] <= value <= bounds[name][1] for bounds in intervals]) > 0.92
        errors = compute_standard_errors(samples, name)
        deviation = np.std([sample.score(name) for sample in samples])
        assert np.mean(errors) == pytest.approx(deviation, rel=0.2)


def test_near_duplicates_are_detected_but_a_smooth_target_is_not():
    smooth = make_table(400, noise=0.02)
    assert not split(smooth).load(SplitSummary).notes
    rng = np.random.default_rng(0)
    originals = np.arange(400) % 100
    copies = make_frame(rng.normal(size=(100, 5))[originals], rng.normal(size=100)[originals])
    part = split(copies + rng.normal(0, 0.01, copies.shape)).read_table(Artifact.ROWS).part
    assert (part.groupby(originals).nunique() == 1).all()


@pytest.mark.parametrize("metric", ["rmse", "mae"])
def test_the_search_is_independent_of_the_targets_units(metric):
    table = make_table(100)
    overrides = (
        f"tune.metric={metric}",
        "scale.method=standard",
        "model.kernel=rbf",
        "split.folds=2",
        "tune.trials=0",
    )
    small, large = (
        train(table.assign(y=table.y * unit), *overrides).load(TuningResult).score / unit
        for unit in (2.0**-20, 2.0**20)
    )
    assert small == pytest.approx(large, rel=0.05)


def test_the_levels_of_a_designed_factor_are_not_near_duplicates():
    rng = np.random.default_rng(0)
    levels, doses = np.divmod(np.arange(480), 40)
    y = rng.normal(size=12)[levels] + doses / 100
    table = make_frame(rng.normal(size=(12, 3))[levels], y).assign(dose=doses % 8, site=doses // 8)
    assert not split(table.sample(frac=1, random_state=0)).load(SplitSummary).notes
