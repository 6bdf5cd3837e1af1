"""Monotone constraints: constrained features leave the kernel and form an additive term.

Each such feature contributes a piecewise-linear function, a sum of ramps with non-negative weights.
The kernel never sees the feature, so the decision value is monotone in it for every possible row.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse
lazy from scipy.optimize import nnls

from pipeline.utils.arrays import Array, Matrix, to_dense

# Finer in the tails, where a skewed feature has most of its range.
_KNOT_QUANTILES = np.array([0, 0.005, *np.linspace(0.02, 0.98, 13), 0.995, 1])
_RIDGE = 1.5  # As C = 1/3. The ramps must not depend on C, since all of a path shares them.
_NEWTON_STEPS = 4  # On the squared hinge. The kernel's fit corrects the remaining error.


@dataclass(frozen=True)
class AdditiveTerm:
    """A monotone piecewise-linear function of each of some features, constant beyond its knots."""

    feature_indices: list[int]
    knots: Array  # (those features, knots), non-decreasing.
    knot_values: Array  # (those features, knots)

    def compute_contributions(self, X: Matrix) -> Array:
        """Return each feature's term, of shape (rows, those features)."""
        columns = to_dense(X[:, self.feature_indices]).T
        return np.column_stack(
            list(map(np.interp, columns, self.knots, self.knot_values, strict=True))
        )

    def scale(self, factor: float) -> AdditiveTerm:
        """Return this term multiplied by `factor`."""
        return replace(self, knot_values=factor * self.knot_values)


def mask_features(X: Matrix, feature_indices: list[int]) -> Matrix:
    """Return a copy of `X` in which these features are zero, so that a kernel ignores them."""
    mask = np.ones(X.shape[1], X.dtype)
    mask[feature_indices] = 0
    return X * mask if isinstance(X, np.ndarray) else X @ sparse.diags_array(mask, format="csr")


def fit_additive_term(
    X: Matrix,
    directions: dict[int, int],
    other_features: Array,
    targets: Array,
    sample_weight: Array,
    is_classification: bool,
) -> AdditiveTerm:
    """Fit the ramps jointly with a linear model of `other_features`, on a squared loss.

    Args:
        directions: +1 (increasing) or -1 (decreasing), by index of a feature of `X`.
        other_features: An approximate feature map of the kernel, of shape (rows, features).
        targets: +1 and -1 for a classification, and else the standardized target.
    """
    columns = to_dense(X[:, list(directions)]).astype(np.float64)
    knots = np.quantile(columns, _KNOT_QUANTILES, axis=0, method="nearest").T
    widths = np.diff(knots)
    signs = np.array(list(directions.values()))[:, None] * (widths > 0)
    ramps = ((columns[..., None] - knots[:, :-1]) / np.where(widths > 0, widths, 1)).clip(0, 1)
    design = np.column_stack(
        [other_features, np.ones(len(targets)), (signs * ramps).reshape(len(ramps), -1)]
    )
    free = slice(design.shape[1] - signs.size)
    bounded = slice(free.stop, None)
    roots = np.sqrt(sample_weight / sample_weight.mean())
    design, weighted_targets = design * roots[:, None], targets * roots
    is_active = np.ones(len(targets), bool)
    for _ in range(_NEWTON_STEPS if is_classification else 1):
        rows = design[is_active]
        factor = linalg.cholesky(rows.T @ rows + _RIDGE * np.eye(rows.shape[1]))
        rhs = linalg.solve_triangular(factor, weighted_targets[is_active] @ rows, trans="T")
        # The factor is triangular, so the free coefficients can match any bounded ones exactly.
        ramp_coef = nnls(factor[bounded, bounded], rhs[bounded])[0]
        free_rhs = rhs[free] - factor[free, bounded] @ ramp_coef
        coef = np.append(linalg.solve_triangular(factor[free, free], free_rhs), ramp_coef)
        is_active = targets * (design @ coef) < roots
    knot_values = np.pad((signs * ramp_coef.reshape(signs.shape)).cumsum(axis=1), [(0, 0), (1, 0)])
    return AdditiveTerm(list(directions), knots, knot_values)
