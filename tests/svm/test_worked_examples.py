"""Small problems with known solutions."""

import pytest

from experiments import worked_examples as worked
from pipeline import SVM


@pytest.mark.parametrize(
    ("name", "w", "b", "alpha"),
    [
        ("two points", [-0.8, 0.4], 1, [0.4, 0.4]),
        ("three points", [0.5, 0.5], -2, [0.25, 0, 0.25]),
        ("all support vectors", [-2, 2], 1, [2, 2, 4]),
    ],
)
def test_worked_examples(name, w, b, alpha):
    model = worked.fit_hard_margin(name)
    assert [*model.coef_[0], *model.intercept_] == pytest.approx([*w, b], abs=1e-4)
    assert worked.get_alphas(model, len(alpha)) == pytest.approx(alpha, abs=1e-4)


def test_rings_need_a_kernel_and_degree_two_matches_its_explicit_feature_map():
    X, y = worked.RINGS
    assert SVM(kernel="linear").fit(X, y).score(X, y) < 0.75
    assert SVM(worked.HARD_MARGIN_C).fit(X, y).score(X, y) == 1
    poly = (
        SVM(worked.HARD_MARGIN_C, kernel="poly", degree=2, gamma=1).fit(X, y).decision_function(X)
    )
    linear = SVM(worked.HARD_MARGIN_C, kernel="linear").fit(worked.map_quadratic_features(X), y)
    assert poly == pytest.approx(
        linear.decision_function(worked.map_quadratic_features(X)), abs=0.01
    )


def test_support_vector_count_depends_on_C_and_gamma():
    def count_support_vectors(C, gamma):
        return len(SVM(C, gamma=gamma).fit(*worked.NOISY_MOONS).support_)

    assert (
        count_support_vectors(0.1, 1) > count_support_vectors(1, 1) > count_support_vectors(1000, 1)
    )
    assert count_support_vectors(1, 100) > 2 * count_support_vectors(1, 1)
    assert len(worked.make_figure().axes) == 16
