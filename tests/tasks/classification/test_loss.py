"""Which loss a run fits."""

import numpy as np
import pytest

from pipeline.artifacts.layout import Artifact
from tests.support import make_classification_table, train

GRID = "tune=grid", "scale.method=standard", "tune.C=[1]", "tune.gamma=[0.1]"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ((), "squared_hinge"),
        (("model.loss=hinge",), "hinge"),
        (GRID, "hinge"),
        ((*GRID, "model.loss=squared_hinge"), "squared_hinge"),
    ],
)
def test_squared_hinge_is_the_default_except_on_a_grid(overrides, expected):
    run = train(make_classification_table(), *overrides)
    assert run.read_json(Artifact.BEST)["loss"] == expected


def test_squared_hinge_has_alpha_proportional_to_slack():
    overrides = *GRID, "model.loss=squared_hinge", "model.class_weight=none"
    run = train(make_classification_table(), *overrides, until="explain")
    support = run.read_table(Artifact.SUPPORT_VECTORS)
    np.testing.assert_allclose(support["alpha"], 2 * support["slack"], atol=0.01)
