"""Cluster rules and descriptions, and local explanations."""

import numpy as np
import pandas as pd
import pytest

from pipeline import load_model
from pipeline.artifacts.records.explain import ClusterSummaries
from pipeline.explanation.formatting import MISSING
from pipeline.explanation.rules import RuleFeature, RuleRows, fit_rule
from tests.support import ONE_CELL, train

NO_ROWS = np.zeros(0, int)


def test_generating_rule_is_recovered_and_explains_a_rejection():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "income": rng.uniform(2e4, 2e5, 2500),
            "debt": rng.uniform(0, 1.4, 2500),
            "age": rng.uniform(20, 70, 2500),
        }
    )
    table["y"] = np.where((table.income < 1e5) & (table.debt > 0.8), "refused", "approved")
    run = train(table, *ONE_CELL, "tune.C=10", until="explain")
    clusters = run.load(ClusterSummaries).root
    rules = [rule for cluster in clusters for rule in cluster.rules if rule.class_name == "refused"]
    assert rules
    for rule in rules:
        assert rule.precision > 0.85
        assert rule.coverage > 0.7
        assert rule.base_rate == pytest.approx(np.mean(table.y == "refused"), abs=0.03)
        assert "income ≤" in rule.text
        assert "debt >" in rule.text
    assert any("income ≤ 100,000" in rule.text or "debt > 0.8" in rule.text for rule in rules)
    applicants = pd.DataFrame({"income": [150_000.0, 60_000], "debt": 1.1, "age": 40})
    approved, refused = load_model(run.root).predict(applicants, explain=True).itertuples()
    assert approved.features_for.startswith("income = 150,000")
    assert "debt = 1.1" in refused.features_for
    assert (approved.reason_1, approved.reason_1_value) == ("income", "150000")
    assert {refused.reason_1, refused.reason_2} == {"income", "debt"}
    assert approved.shap_income < 0
    assert approved.features_for.startswith(f"income = 150,000 ({approved.shap_income:+.3g})")
    assert "debt" not in (approved.reason_2, approved.reason_3)
    assert table.y[int(approved.rows_for.split()[1])] == "approved"
    assert table.y[int(refused.rows_for.split()[1])] == refused.prediction == "refused"
    assert table.y[int(refused.rows_against.split()[1])] == "approved"


@pytest.mark.parametrize("seed", range(10))
def test_rule_independent_of_class_is_rejected(seed):
    rng = np.random.default_rng(seed)
    age = RuleFeature("age", "numeric", "", rng.uniform(20, 70, 2000))
    y = (rng.random(2000) < 0.27).astype(int)
    members = np.flatnonzero((age.values > 60) & (y == 1))[:30]
    assert (
        fit_rule([age], y == 1, RuleRows(members, NO_ROWS, rng.permutation(2000)), "left") is None
    )


def test_description_uses_only_distinguishing_features():
    members, others = np.arange(10), np.arange(10, 20)
    tenure = RuleFeature("tenure", "numeric", "", np.arange(20.0))
    plan = RuleFeature("plan", "category", "monthly", np.repeat([1.0, 0.0], 10))
    town = RuleFeature("town", "category", "Leeds", np.ones(20))
    assert tenure.describe(members, others) == "tenure from 1 to 8"
    assert plan.describe(members, others) == "plan = monthly"
    assert not town.describe(members, others)


def test_threshold_is_rounded_to_significant_digits():
    income = RuleFeature("income", "numeric", "", np.linspace(2e4, 2e5, 50))
    assert income.format_condition(False, income.round_threshold(99_876.5)) == "income ≤ 100,000"
    assert RuleFeature("x", "numeric", "", np.array([3.0, 3.0, np.nan])).round_threshold(3.0) == 3.0


def test_rule_can_use_missing_indicator():
    y = (np.arange(90) % 3 == 0).astype(int)
    indicator = RuleFeature("age", "category", MISSING, y.astype(float))
    rows = RuleRows(np.flatnonzero(y)[:10], NO_ROWS, np.arange(30, 90))
    rule = fit_rule([indicator], y == 1, rows, "ill")
    assert (rule.text, rule.precision, rule.base_rate) == (f"age = {MISSING}", 1, 1 / 3)


@pytest.mark.parametrize(("cabin", "has_rule"), [(0, True), (1, False)])
def test_rule_is_restricted_to_its_cluster(cabin, has_rule):
    """Women survive in cabin 0 only, so "female" alone does not describe those in cabin 1."""
    rng = np.random.default_rng(0)
    is_female, cabins = rng.integers(2, size=(2, 2000))
    has_survived = rng.random(2000) < np.where(is_female > cabins, 0.95, 0.3)
    features = [
        RuleFeature("sex", "category", "female", is_female.astype(float)),
        RuleFeature("cabin", "numeric", "", cabins.astype(float)),
    ]
    is_member = ((is_female == 1) & (cabins == cabin))[:200]
    rows = RuleRows(np.flatnonzero(is_member), np.flatnonzero(~is_member), rng.permutation(2000))
    rule = fit_rule(features, has_survived, rows, "survived")
    assert (rule is not None) == has_rule
    if has_rule:
        assert rule.text == "sex = female and cabin ≤ 0.5"
        assert rule.precision == pytest.approx(0.95, abs=0.04)
