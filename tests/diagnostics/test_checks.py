"""Each check, on data that should fail it and on data that should pass."""

import numpy as np
import pytest

from pipeline.artifacts.layout import Artifact
from pipeline.tasks.classification.task import ClassificationTask
from tests.evaluation.support import make_random_label_table
from tests.support import ONE_CELL, get_failures, make_classification_table, make_frame, train


def run_checks(table, *overrides):
    """Return the failed checks by name, and the run."""
    run = train(table, *overrides, until="evaluate")
    assert not get_failures(run)
    checks = run.load_checks()
    assert checks.keys() == {*ClassificationTask.check_names, "slow_prediction"}
    for check in checks.values():
        assert bool(check.advice) == check.failed
        assert not set(overrides) & set(check.advice.rstrip(".").split())
    return {name: check for name, check in checks.items() if check.failed}, run


def make_leaky_table():
    table = make_classification_table(400, class_sep=0.5)
    return table.assign(after=table.y + np.random.default_rng(0).normal(0, 0.2, 400))


def make_imbalanced_table(class_sep=0.2):
    return make_classification_table(400, weights=[0.9], class_sep=class_sep)


@pytest.mark.parametrize("name", ["wine", "iris", "rings"])
def test_clean_data_passes_all_checks(name):
    failed, _ = run_checks(None, f"data={name}", *ONE_CELL, "evaluate.latency_ms=1e6")
    assert not failed


def test_a_high_training_score_passes_if_no_simpler_model_is_better():
    table = make_classification_table(400, 6, flip_y=0.3, class_sep=2, n_clusters_per_class=4)
    failed, run = run_checks(table, *ONE_CELL, "model.kernel=laplace", "tune.C=10")
    curve = run.read_table(Artifact.LEARNING_CURVE).iloc[-1]
    assert curve.train_mean > curve.validation_mean + 0.15
    assert "overfitting" not in failed


FAILING_CASES = {
    "overfitting": (
        make_classification_table(600, flip_y=0.3, class_sep=2),
        *ONE_CELL,
        "tune.C=1e4",
    ),
    "too_smooth": (None, "data=rings", *ONE_CELL, "model.kernel=linear"),
    "more_data": (
        make_classification_table(
            6000, 8, 4, n_informative=8, n_clusters_per_class=32, class_sep=2
        ),
        "model.kernel=rbf",
        "scale.method=standard",
        "tune.effort=0.001",
    ),
    "one_class": (make_imbalanced_table(), *ONE_CELL, "tune.metric=accuracy", "tune.C=0.01"),
    "poor_recall": (make_imbalanced_table(), *ONE_CELL, "tune.metric=accuracy"),
    "collapsed_kernel": (None, *ONE_CELL, "scale.method=none"),
    "on_edge": (make_imbalanced_table(2), *ONE_CELL, "tune.C=[0.001,1]", "model.class_weight=none"),
    "not_converged": (
        make_random_label_table(200, 5),
        *ONE_CELL,
        "model.kernel=linear",
        "tune.C=[1,1e6,1e7]",
    ),
    "giveaway": (make_leaky_table(), *ONE_CELL),
    "slow_prediction": (make_classification_table(), *ONE_CELL, "evaluate.latency_ms=1e-6"),
}


@pytest.mark.parametrize("name", FAILING_CASES)
def test_each_check_detects_its_problem(name):
    assert name in run_checks(*FAILING_CASES[name])[0]


def test_a_distribution_shift_in_the_test_file_is_detected():
    make_classification_table(300, seed=5).to_csv("other.csv", index=False)
    failed, _ = run_checks(make_classification_table(300), *ONE_CELL, "data.test_path=other.csv")
    assert "test_far_from_cv" in failed


def test_flipped_labels_are_listed():
    table = make_classification_table(600, class_sep=2.5)
    table.loc[:29, "y"] = 1 - table.y[:30]
    failed, run = run_checks(table, *ONE_CELL)
    is_flipped = run.read_table(Artifact.SUSPECT_LABELS).row < 30
    assert "wrong_labels" in failed
    assert is_flipped.sum() >= 15
    assert is_flipped.mean() > 0.8


def test_rare_events_are_not_listed_as_label_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    is_event = rng.random(1500) < 0.04 * np.exp(0.8 * X[:, 0])
    failed, run = run_checks(make_frame(X, is_event.astype(int)), *ONE_CELL)
    assert "wrong_labels" not in failed
    assert len(run.read_table(Artifact.SUSPECT_LABELS)) < 0.1 * is_event.sum()


def test_the_leakage_check_skips_columns_in_data_keep():
    assert "giveaway" not in run_checks(make_leaky_table(), *ONE_CELL, "data.keep=[after]")[0]


def test_all_leaky_columns_are_named_together():
    table = make_classification_table(400, class_sep=0.5)
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 400))
    status = np.where(np.arange(400) < 8, 1 - table.y, table.y)
    table = table.assign(a=table.y + noise[0], b=table.y + noise[1], status=status)
    advice = run_checks(table, *ONE_CELL)[0]["giveaway"].advice
    assert set(advice.split("[")[1].split("]")[0].split(",")) == {"a", "b", "status"}


def test_a_threshold_objective_disables_the_threshold_dependent_checks():
    overrides = [*ONE_CELL, "tune.metric=accuracy", "decision.cost={1: 8}"]
    failed, _ = run_checks(make_imbalanced_table(), *overrides)
    assert not failed.keys() & {"one_class", "poor_recall", "test_far_from_cv"}
