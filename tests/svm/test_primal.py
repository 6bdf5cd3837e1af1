"""The primal solver, compared with the exact solver under every loss."""

import numpy as np
import pytest
from scipy import sparse

from pipeline.kernels.kernel import Kernel
from pipeline.svm.fit import SVMProblem, fit_path
from pipeline.svm.losses import CLASSIFICATION_LOSSES, REGRESSION_LOSSES, Loss
from pipeline.svm.multiclass import SINGLE_FUNCTION, MulticlassStrategy
from pipeline.svm.options import SolverOptions
from tests.svm.samples import make_dense_data

LOSSES = [
    *map(Loss, CLASSIFICATION_LOSSES),
    *(Loss(name, epsilon=0.2) for name in REGRESSION_LOSSES),
    Loss("one_class", nu=0.4),
]


@pytest.mark.parametrize(
    ("solver", "kernel", "convert"),
    [
        ("linear", "linear", np.asarray),
        ("linear", "linear", sparse.csr_array),
        ("nystroem", "rbf", np.asarray),  # Every row is a landmark.
    ],
)
@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: loss.name)
def test_primal_path_matches_the_exact_path(loss, solver, kernel, convert):
    X, y = make_dense_data(200)
    rng = np.random.default_rng(0)
    weights = rng.choice([0, 0.5, 1, 2], len(y))
    strategy = MulticlassStrategy("ovo", 2)
    if not loss.is_classification:
        y, strategy = X[:, 0] + rng.normal(size=len(y)), SINGLE_FUNCTION
    X = convert(X + 3)
    problem = SVMProblem(X, y, weights, Kernel(kernel, 0.1), strategy, loss)
    exact, primal = (fit_path(problem, [1, 3], name, SolverOptions()) for name in ("exact", solver))
    assert primal.converged.all()
    expected = exact.compute_decision_values(X)
    errors = abs(primal.compute_decision_values(X) - expected)
    assert errors.mean() < (0.002 if "squared" in loss.name else 0.05) * expected.std()
    assert not primal.get_dual_coef(1)[weights == 0].nnz
