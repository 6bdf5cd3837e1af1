from dataclasses import asdict

import numpy as np
import pytest

from tests.preprocessing.tables import fit_on_first_half
from tests.support import make_classification_table, make_frame


def test_fold_preprocessor_is_independent_of_the_validation_rows():
    table = make_classification_table(200, 6).assign(town=np.resize(["a", "b", "c"], 200))
    modified = table.copy()
    modified.loc[100:, "y"] = 1 - modified.y[100:]
    modified.loc[100:, "x0"] *= 50
    modified.loc[100:, "town"] = "z"
    overrides = "scale.method=weighted", "scale.select=5", "scale.pca=3"
    first, second = (fit_on_first_half(frame, *overrides) for frame in (table, modified))
    assert first.learned_maps and first.projections and first.selection
    np.testing.assert_equal(asdict(first), asdict(second))


def test_selection_finds_informative_columns_among_thousands():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=120)
    X = rng.normal(size=(120, 2000))
    X[:, 10:14] += 2 * y[:, None]
    table = make_frame(X, y).assign(town=np.where(y ^ (rng.random(120) < 0.1), "north", "south"))
    preprocessor = fit_on_first_half(table, "scale.select=5", "scale.method=standard")
    assert preprocessor.selection.columns == ["x10", "x11", "x12", "x13", "town"]


@pytest.mark.parametrize("overrides", [["scale.method=standard"], ["model.kernel=linear"]])
def test_explicit_scaler_or_linear_kernel_disables_metric_learning(overrides):
    assert not fit_on_first_half(make_classification_table(), *overrides).learned_maps
