import numpy as np
import pytest

from pipeline.config.fields import DecisionSettings
from pipeline.tasks.classification.threshold import ThresholdObjective
from pipeline.utils.errors import InputError


def make_scores(rows, seed, separation=1.5):
    rng = np.random.default_rng(seed)
    labels = (rng.random(rows) < 0.2).astype(int)
    return rng.normal(size=rows) + separation * labels, labels


def fit_rule(scores, labels, **setting):
    objective = ThresholdObjective.from_settings(DecisionSettings(**setting), ["ok", "bad"])
    return objective.fit_decision_rule(scores[:, None], labels)


@pytest.mark.parametrize(("kind", "target"), [("precision", 0.7), ("recall", 0.9)])
def test_minimum_precision_or_recall_generalizes_without_excess(kind, target):
    scores, labels = make_scores(100_000, seed=99)
    reached = []
    for seed in range(30):
        is_positive = scores > fit_rule(*make_scores(2000, seed), **{kind: target}).threshold
        among = is_positive if kind == "precision" else labels == 1
        reached.append((is_positive & (labels == 1)).sum() / among.sum())
    assert np.mean(np.array(reached) >= target) >= 0.7
    assert np.mean(reached) < target + 0.05


def test_a_rate_is_met_unless_scores_tie():
    scores, labels = make_scores(1000, 0)
    decision = fit_rule(scores, labels, rate=0.05)
    assert decision.is_reachable
    assert (scores > decision.threshold).sum() == 50
    assert not fit_rule(np.sign(scores), labels, rate=0.05).is_reachable


def test_cost_objective_gives_the_bayes_threshold():
    # The log odds of these scores are log(1 / 4) + 1.5 * (score - 0.75).
    best = 0.75 + np.log(4 / 8) / 1.5
    assert fit_rule(*make_scores(20_000, 0), cost={"bad": 8}).threshold == pytest.approx(
        best, abs=0.1
    )


def test_a_cost_finds_a_step_in_the_risk_beside_an_outlier():
    rng = np.random.default_rng(0)
    scores = np.append(rng.random(3999), 500)
    labels = (rng.random(4000) < np.where(scores > 0.8, 0.5, 0.02)).astype(int)
    assert fit_rule(scores, labels, cost={"bad": 20}).threshold == pytest.approx(0.8, abs=0.06)


def test_unreachable_precision_is_reported():
    scores, labels = make_scores(1000, 0, separation=0.5)
    decision = fit_rule(scores, labels, precision=0.95)
    assert not decision.is_reachable
    assert labels[scores > decision.threshold].mean() > 1.5 * labels.mean()


@pytest.mark.parametrize(
    "setting", [{"recall": 0.5}, {"recall": 1}, {"precision": 1}, {"cost": {"bad": 8}}]
)
def test_threshold_separates_separable_classes(setting):
    scores, labels = make_scores(200, 0, separation=20)
    assert np.array_equal(scores > fit_rule(scores, labels, **setting).threshold, labels)


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"cost": {"x": 2}}, "not a class"), ({"rate": 0.1}, "for two classes")],
)
def test_objective_incompatible_with_the_classes_is_rejected(setting, message):
    with pytest.raises(InputError, match=message):
        ThresholdObjective.from_settings(DecisionSettings(**setting), ["a", "b", "c"])
