"""Compatibility with the shap library's plots."""

import numpy as np
import pytest
import shap
from matplotlib import pyplot

from pipeline import load_model
from tests.support import ONE_CELL, make_mixed_table, train


def test_explanation_is_additive_and_can_be_plotted():
    table = make_mixed_table()
    predictor = load_model(train(table, *ONE_CELL, until="evaluate").root)
    explanation = predictor.explain(table[:30])
    assert explanation.feature_names == ["weight (kg)", "年龄", "code", "seen"]
    expected = predictor.predict(table[:30]).score.to_numpy()
    assert explanation.values.sum(axis=1) + explanation.base_values == pytest.approx(expected)
    assert explanation.data.dtype == np.float64
    assert set(explanation[:, "code"].display_data) == {"01", "02", "A3"}
    for plot, argument in [
        (shap.plots.beeswarm, explanation),
        (shap.plots.bar, explanation),
        (shap.plots.violin, explanation),
        (shap.plots.bar, explanation[:, ["年龄", "code"]].cohorts(2).abs.mean(0)),
        (shap.plots.waterfall, explanation[0]),
        (shap.plots.scatter, explanation[:, "weight (kg)"]),
    ]:
        plot(argument, show=False)
        assert pyplot.gcf().axes
        pyplot.close("all")
