"""`data.weight`, from the file to the metrics."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pipeline import InputError
from pipeline.artifacts.layout import Artifact
from pipeline.config.compose import compose_config
from pipeline.config.schema import Settings
from pipeline.data.dataset import load_dataset
from pipeline.metrics.classification import ClassificationPredictions
from pipeline.metrics.summary import summarize_predictions
from pipeline.preprocessing.scaling import ColumnStatistics
from pipeline.svm.multiclass import MulticlassStrategy
from pipeline.tasks.classification.calibration import Calibration
from pipeline.tasks.classification.labels import LabelParser
from pipeline.tasks.classification.threshold import ThresholdObjective
from tests.support import make_classification_table, train

ROW_COUNT = 200


def load_weights(weights, *overrides):
    make_classification_table(ROW_COUNT).assign(w=weights).to_csv("table.csv", index=False)
    return load_table("data.path=table.csv", "data.target=y", "data.weight=w", *overrides)


def load_table(*overrides):
    return load_dataset(Settings.parse(compose_config(overrides)).data, LabelParser())


def make_predictions(sample_weight=None):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=ROW_COUNT)
    scores = y - 0.5 + rng.normal(size=ROW_COUNT)
    y_score = np.column_stack([-scores, scores])
    return ClassificationPredictions(y, (scores > 0).astype(int), y_score, sample_weight)


def summarize(predictions):
    probabilities = 1 / (1 + np.exp(-predictions.y_score))
    groups = np.arange(len(probabilities))
    return summarize_predictions(predictions, probabilities, groups, 0, np.array([1.0, 4.0]))


COUNTS = np.resize([1, 1, 5, 2], ROW_COUNT)


def test_weight_column_is_not_a_feature_and_rows_of_weight_zero_are_excluded():
    dataset = load_weights(np.resize([0, 0.5, 3, 2], ROW_COUNT))
    assert "w" not in dataset.schema.column_types
    assert dataset.data.target.sample_weight.tolist() == [0.5, 3, 2] * (ROW_COUNT // 4)


@pytest.mark.parametrize("value", [-1, None, "heavy", np.inf])
def test_invalid_weight_is_rejected_with_its_row(value):
    with pytest.raises(InputError, match=r"data\.weight.*row 7:"):
        load_weights([value if row == 7 else 1 for row in range(ROW_COUNT)])


def test_all_zero_weights_are_rejected():
    with pytest.raises(InputError, match=r"data\.weight"):
        load_weights(0)


def test_test_file_without_the_weight_column_has_equal_weights():
    make_classification_table(50).to_csv("test.csv", index=False)
    assert np.ptp(load_weights(COUNTS, "data.test_path=test.csv").test.target.sample_weight) == 0


def test_arff_instance_weights_are_sample_weights():
    header = "@relation r\n@attribute x numeric\n@attribute class {a,b}\n@data\n"
    rows = [f"{x / 7},a,{{3}}\n{{0 {x / 3},1 b}}, {{0.5}}\n{x / 9},b\n" for x in range(1, 20)]
    Path("table.arff").write_text(header + "".join(rows))
    dataset = load_table("data.path=table.arff")
    assert list(dataset.schema.column_types) == ["x"]
    assert dataset.data.target.sample_weight.tolist() == [3, 0.5, 1] * 19


def test_weighted_metrics_equal_those_of_repeated_rows():
    weighted = summarize(make_predictions(COUNTS)).scores
    repeated = summarize(make_predictions().take(np.arange(ROW_COUNT).repeat(COUNTS))).scores
    del weighted["calibration_error"], repeated["calibration_error"]  # Its bins follow the rows.
    assert weighted == pytest.approx(repeated)


def test_intervals_do_not_narrow_with_the_total_weight():
    unweighted = summarize(make_predictions()).intervals
    for name, interval in summarize(make_predictions(np.full(ROW_COUNT, 3.0))).intervals.items():
        assert interval == pytest.approx(unweighted[name]), name
    unequal = summarize(make_predictions(COUNTS)).intervals
    assert np.ptp(unequal["accuracy"]) > np.ptp(unweighted["accuracy"])


def test_calibration_and_thresholds_follow_the_weights():
    predictions = make_predictions()
    values, y = predictions.y_score[:, 1:], predictions.y_true
    weights = np.where(y == 1, 1, 4)
    rows = np.arange(ROW_COUNT).repeat(weights)
    strategy = MulticlassStrategy("ovo", 2)
    weighted = Calibration.fit(strategy, values, y, weights)
    repeated = Calibration.fit(strategy, values[rows], y[rows])
    assert weighted.get_probability_at(0) == pytest.approx(repeated.get_probability_at(0), abs=0.02)
    objective = ThresholdObjective("rate", 0.2)
    expected = objective.fit_decision_rule(values[rows], y[rows]).threshold
    assert objective.fit_decision_rule(values, y, weights).threshold == pytest.approx(expected)


def test_standard_scaler_is_weighted():
    X = np.random.default_rng(0).normal(size=(ROW_COUNT, 2))
    weighted = ColumnStatistics.fit(X, X.min(axis=0), X.max(axis=0), COUNTS)
    assert weighted.mean == pytest.approx(X.repeat(COUNTS, axis=0).mean(axis=0))
    assert weighted.std == pytest.approx(X.repeat(COUNTS, axis=0).std(axis=0))


def test_run_equals_weighted_scikit_learn_and_estimates_the_weighted_population():
    table = make_classification_table(600, class_sep=0.7)
    table["w"] = np.where(table.y == table.y[0], 1, 4)
    overrides = "tune=grid", "tune.C=1", "tune.gamma=0.1", "scale.method=standard"
    run = train(table, *overrides, "model.class_weight=none", "data.weight=w", until="evaluate")
    predictions = run.read_table(Artifact.PREDICTIONS)
    test, training = table.iloc[predictions.row], table.drop(predictions.row)
    X_train, X_test = (part.drop(columns=["y", "w"]) for part in (training, test))
    scaler = StandardScaler().fit(X_train, sample_weight=training.w)
    svc = SVC(gamma=0.1).fit(scaler.transform(X_train), training.y, training.w)
    expected = svc.score(scaler.transform(X_test), test.y, test.w)
    assert run.read_json(Artifact.METRICS)["accuracy"] == pytest.approx(expected)
    probability = np.average(predictions[f"probability_{table.y[0]}"], weights=test.w)
    assert probability == pytest.approx(0.2, abs=0.04)
