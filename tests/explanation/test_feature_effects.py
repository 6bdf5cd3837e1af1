"""Mean SHAP values by category and numeric bin."""

import numpy as np
import pandas as pd

from pipeline.artifacts.records.explain import ClusterSummaries, TopFeatures
from pipeline.explanation.feature_effects import compute_bin_means, compute_category_means
from pipeline.explanation.formatting import MISSING
from tests.support import ONE_CELL, make_frame, make_mixed_table, train


def compute_effects(table):
    """Return the mean SHAP values by name, under the key (class, column)."""
    run = train(table, *ONE_CELL, until="explain")
    return {
        (class_effects.class_name, effect.title): {
            mean.name: mean.value for mean in effect.mean_values
        }
        for class_effects in run.load(TopFeatures).classes
        for effect in class_effects.effects
    }


def test_effects_of_categories_and_bins_have_expected_signs():
    effects = compute_effects(make_mixed_table())
    categories = effects["患病", "code"]
    assert categories["02"] > 0 > max(categories["01"], categories["A3"])
    bins = pd.Series(effects["患病", "weight (kg)"]).drop(MISSING, errors="ignore")
    assert bins.iloc[0] < 0 < bins.iloc[-1]


def test_effects_are_computed_per_class():
    X = np.random.default_rng(0).normal(size=(300, 2))
    effects = compute_effects(make_frame(X, np.digitize(X[:, 0], [-0.5, 0.5])))
    low, middle, high = (np.argmax(list(effects[name, "x0"].values())) for name in "012")
    assert low < middle < high


def test_discrete_and_missing_values_get_separate_bins():
    means = compute_bin_means(np.array([0, 1, 1, np.nan]), np.array([-1.0, 1, 3, 5]), "numeric")
    actual = [(mean.name, mean.value, mean.row_count) for mean in means]
    assert actual == [("0", -1, 1), ("1", 2, 2), (MISSING, 5, 1)]


def test_rare_words_and_categories_are_not_reported():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=120)
    notes = [f"{'good' if label else 'poor'} name{index // 2}" for index, label in enumerate(y)]
    table = pd.DataFrame({"note": notes, "y": y})
    run = train(table, *ONE_CELL, "data.kinds={note: text}", until="explain")
    effects = run.load(TopFeatures).classes[0].effects
    assert {mean.name for effect in effects for mean in effect.mean_values} == {"good", "poor"}
    for cluster in run.load(ClusterSummaries).root:
        assert cluster.mean_shap_values.keys() == {"note: good", "note: poor"}
    means = compute_category_means(np.array([*"aaabb"], object), np.arange(5.0))
    assert [(mean.name, mean.row_count) for mean in means] == [("a", 3)]
