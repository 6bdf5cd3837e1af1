import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import binomtest

from experiments.interval_coverage import Scenario, simulate
from pipeline.metrics import bootstrap
from pipeline.metrics.classification import ClassificationPredictions, score_predictions
from pipeline.metrics.confidence_intervals import (
    compute_difference_interval,
    compute_intervals,
)
from pipeline.metrics.standard_errors import compute_standard_errors
from tests.metrics.samples import make_noisy_predictions, make_predictions_with_errors


@pytest.fixture
def few_draws(monkeypatch):
    monkeypatch.setattr(bootstrap, "_MAX_DRAWS", 200)


def compute_ungrouped_intervals(predictions):
    return compute_intervals(predictions, np.arange(len(predictions.y_true)), seed=0)


@pytest.mark.parametrize(
    "case",
    [
        Scenario((60, 1), margin=2),
        Scenario((60, 4), margin=0.5),
        Scenario((60, 8), margin=3),
        Scenario((2,) * 20, margin=1),
        Scenario((12, 3), margin=2, group_size=5),
    ],
    ids=str,
)
def test_intervals_have_nominal_coverage(case, few_draws):
    actual = simulate(case, repeat_count=100, differences=False, population_size=40_000)
    assert actual.coverage.min() >= 0.93
    if case.group_size == 1:
        assert actual.error.min() > 0.7


def test_difference_intervals_have_nominal_coverage(few_draws):
    actual = simulate(
        Scenario((40, 2), margin=2), repeat_count=60, differences=True, population_size=40_000
    )
    assert actual.coverage.min() >= 0.93


@pytest.mark.parametrize(("rows", "errors"), [(400, 80), (400, 0), (40, 3)])
def test_proportion_gets_the_exact_binomial_interval(rows, errors):
    exact = binomtest(rows - errors, rows).proportion_ci()
    actual = compute_ungrouped_intervals(make_predictions_with_errors(rows, errors))["accuracy"]
    assert actual == pytest.approx(exact, abs=0.08 * (exact.high - exact.low))


@pytest.mark.parametrize("class_sizes", [(1500, 1500), (1000, 700, 1300)])
def test_on_a_large_sample_errors_are_true_and_intervals_no_wider_than_needed(class_sizes):
    samples = [make_noisy_predictions(class_sizes, seed=seed) for seed in range(150)]
    bounds = compute_ungrouped_intervals(samples[0])
    for name, (low, high) in bounds.items():
        std = np.std([sample.score(name) for sample in samples])
        error = compute_standard_errors([samples[0]], name)[0]
        assert error == pytest.approx(std, rel=0.2), name
        # One false alarm in first place costs average precision far more than a row's share.
        excess = 0.45 if name == "average_precision" else 0.2
        assert high - low == pytest.approx(2 * 1.96 * error, rel=excess), name


def test_grouped_duplicates_do_not_narrow_intervals():
    predictions = make_noisy_predictions((30, 10))
    copied = compute_intervals(
        ClassificationPredictions.concatenate([predictions] * 5), np.tile(np.arange(40), 5), seed=0
    )
    for name, bounds in compute_ungrouped_intervals(predictions).items():
        assert copied[name] == pytest.approx(bounds), name


@pytest.mark.parametrize("class_sizes", [(1, 1), (9, 0), (0, 1), (5, 0, 1), (300, 1)])
@pytest.mark.parametrize("lead", [-9, 1, 9])
def test_an_interval_holds_its_estimate_and_is_missing_only_with_it(class_sizes, lead):
    predictions = make_noisy_predictions(class_sizes, lead)
    for name, (low, high) in compute_ungrouped_intervals(predictions).items():
        score = predictions.score(name)
        error = compute_standard_errors([predictions], name)[0]
        if np.isnan(score):
            assert np.isnan([low, high, error]).all(), name
        else:
            assert -1 - 1e-9 <= low <= score <= high <= 1 + 1e-9, name
            assert error >= 0, name


def test_single_correct_minority_row_gives_a_wide_interval():
    predictions = make_noisy_predictions((500, 1), separation=9)
    assert compute_ungrouped_intervals(predictions)["balanced_accuracy"][0] < 0.55
    assert compute_standard_errors([predictions], "balanced_accuracy")[0] > 0.2


@pytest.mark.parametrize("name", make_noisy_predictions((2, 2, 2)).metric_names)
def test_difference_interval_excludes_zero_only_for_a_real_difference(name):
    groups = np.arange(600)
    good = make_noisy_predictions((300, 300), separation=2)
    assert (
        compute_difference_interval(
            good, make_noisy_predictions((300, 300), separation=1), name, groups
        )[0]
        > 0
    )
    low, high = compute_difference_interval(good, good, name, groups)
    assert low < 0 < high


@pytest.mark.parametrize("class_sizes", [(30, 9), (20, 0, 7, 12)])
def test_batched_scores_and_errors_equal_individual_ones(class_sizes):
    models = [make_noisy_predictions(class_sizes, digits=1, seed=seed) for seed in range(3)]
    ones = np.ones(sum(class_sizes))
    for name in models[0].metric_names:
        errors = [compute_standard_errors([model], name)[0] for model in models]
        assert compute_standard_errors(models, name) == pytest.approx(errors, rel=1e-6)
        assert score_predictions(models, name) == pytest.approx(
            [m.score(name, ones) for m in models]
        )


def make_clustered_predictions(rng, group_sizes):
    """Return an outcome of ROC AUC Phi(1.8 / sqrt(2)) and recall Phi(0.9), and its groups."""
    groups = np.repeat(np.arange(len(group_sizes)), group_sizes)
    y = (rng.random(len(group_sizes)) < 0.3).astype(int)[groups]
    noise = rng.normal(0, 0.8, len(group_sizes))[groups] + rng.normal(0, 0.6, len(groups))
    scores = 1.8 * (y - 0.5) + noise
    return ClassificationPredictions(
        y, (scores > 0).astype(int), np.column_stack([-scores, scores])
    ), groups


@pytest.mark.parametrize(
    ("metric", "expected"), [("roc_auc", ndtr(1.8 / 2**0.5)), ("balanced_accuracy", ndtr(0.9))]
)
def test_intervals_cover_with_heavy_tailed_group_sizes(metric, expected, few_draws):
    rng = np.random.default_rng(1)
    is_covered = []
    for _ in range(150):
        group_sizes = np.where(rng.random(200) < 0.015, 100, rng.integers(1, 4, 200))
        low, high = compute_intervals(
            *make_clustered_predictions(rng, group_sizes), 0, only=metric
        )[metric]
        is_covered.append(low <= expected <= high)
    assert np.mean(is_covered) >= 0.92


def test_one_large_group_keeps_the_roc_auc_interval_near_the_cluster_bootstrap():
    rng = np.random.default_rng(0)
    predictions, groups = make_clustered_predictions(rng, [200, *[2] * 400])
    class_sizes = rng.multinomial(401, np.full(401, 1 / 401), size=400)
    scores = [predictions.score("roc_auc", count[groups].astype(float)) for count in class_sizes]
    bootstrap_width = np.ptp(np.quantile(scores, [0.025, 0.975]))
    assert (
        np.ptp(compute_intervals(predictions, groups, 0, only="roc_auc")["roc_auc"])
        < 1.5 * bootstrap_width
    )
