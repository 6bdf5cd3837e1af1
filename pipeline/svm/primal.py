"""The primal solver for explicit features: Newton's method on a piecewise quadratic loss.

It minimizes the primal of a `DualProblem` for the linear kernel, with an unpenalized intercept.
`params` is w followed by the intercept, and a row's residual is its linear term less its decision
value. A problem without a diagonal has a piecewise linear loss, which is smoothed as Huber's is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from pipeline.svm.options import OperationCounter
from pipeline.svm.problem import DualProblem, DualSolutions
from pipeline.utils.arrays import Array, Matrix, iter_slices
from pipeline.utils.parallel import parallel_map

_MAX_STEPS = 60  # Newton steps per C and smoothing width. About ten are typical.
_TOLERANCE_FACTOR = 0.01  # Stop at a relative decrease of this multiple of the KKT tolerance.
_MAX_FACTORED_FEATURES = 2048  # Up to here, the Hessian is stored and factored.
_BLOCK_ROWS = 4096  # Per float32 matrix product.
_MAX_CONCURRENT_BLOCKS = 8  # Each holds a matrix of the Hessian's size.
_RIDGE = 1e-5  # Relative. Keeps the Hessian positive definite despite float32 rounding.
_INTERCEPT_RIDGE = 1e-6  # Keeps it positive definite when no row is active.
_CG_TOLERANCE = 0.03  # An inexact direction suffices, as the next step corrects it.
_MAX_CG_STEPS = 100
_MAX_LINE_SEARCH_STEPS = 40
_LINE_SEARCH_TOLERANCE = 1e-3  # Relative to the step's length.
_MAX_LENGTH_FACTOR = 16  # By which one line search step may change the step length.
# Widths of the smoothed kink, in standard deviations of the initial residuals. Few rows lie within
# a narrow one, so each solution is the warm start of the next.
_SMOOTHING_WIDTHS = (2.0, 0.4, 0.08, 0.016)

# Operation counts, in units of roughly a nanosecond.
_COPY_WORK = 2  # Per gathered value.
_GRAM_WORK = 0.016  # Per multiplication in the Gram matrix.
_HESSIAN_WORK = 8  # Per entry of the Hessian.
_FACTOR_WORK = 0.02  # Per size^3 of the factorization.
_LINE_SEARCH_WORK = 50  # Per row.


class _FactoredNewton:
    """Newton directions from a Hessian that is updated as rows become active or inactive."""

    def __init__(self, X: Array, sample_weight: Array, counter: OperationCounter) -> None:
        self.X = X
        self.sample_weight = sample_weight
        self.counter = counter
        self.size = X.shape[1] + 1
        self.active = np.zeros(len(X), bool)
        self.matrix = np.zeros((self.size, self.size))

    def compute_direction(self, active: Array, factor: float, gradient: Array) -> Array:
        if np.count_nonzero(active != self.active) > np.count_nonzero(active):
            self.active[:] = False  # Recomputing the matrix is cheaper than updating it.
            self.matrix[:] = 0
        self._add_rows(np.flatnonzero(active & ~self.active), sign=1)
        self._add_rows(np.flatnonzero(self.active & ~active), sign=-1)
        self.active = active
        self.counter.add(self.size**2 * (_HESSIAN_WORK + _FACTOR_WORK * self.size))
        hessian = factor * self.matrix
        hessian[np.diag_indices(self.size)] += 1 + _RIDGE * np.abs(hessian.diagonal())
        hessian[-1, -1] -= 1 - _INTERCEPT_RIDGE
        return -linalg.lu_solve(linalg.lu_factor(hessian, check_finite=False), gradient)

    def _add_rows(self, rows: Array, sign: int) -> None:
        blocks = [rows[batch] for batch in iter_slices(len(rows), _BLOCK_ROWS)]
        thread_count = self.counter.options.thread_count
        for batch in iter_slices(len(blocks), _MAX_CONCURRENT_BLOCKS):
            for gram in parallel_map(self._compute_gram, blocks[batch], thread_count):
                self.matrix += sign * gram
        self.counter.add(len(rows) * self.size * (_COPY_WORK + _GRAM_WORK * self.size))

    def _compute_gram(self, rows: Array) -> Array:
        block = np.ones((len(rows), self.size), np.float32)
        block[:, :-1] = self.X[rows]
        block *= np.sqrt(self.sample_weight[rows, None]).astype(np.float32)
        return block.T @ block


class _TruncatedNewton:
    """Newton directions without the Hessian, for sparse or very wide features."""

    def __init__(self, X: Matrix, sample_weight: Array, counter: OperationCounter) -> None:
        self.X = X
        self.sample_weight = sample_weight
        self.counter = counter

    def compute_direction(self, active: Array, factor: float, gradient: Array) -> Array:
        rows = self.X[np.flatnonzero(active)]
        sample_weight = factor * self.sample_weight[active]

        def apply_hessian(vector: Array) -> Array:
            self.counter.add(2 * rows.size)
            penalty = np.append(vector[:-1], _INTERCEPT_RIDGE * vector[-1])
            values = _compute_decision_values(rows, vector)
            return _apply_transpose(rows, sample_weight * values) + penalty

        hessian = LinearOperator((len(gradient), len(gradient)), apply_hessian, dtype=np.float64)
        return cg(hessian, -gradient, rtol=_CG_TOLERANCE, maxiter=_MAX_CG_STEPS)[0]


def _compute_decision_values(X: Matrix, params: Array) -> Array:
    return (X @ params[:-1].astype(np.float32)).astype(np.float64) + params[-1]


def _apply_transpose(X: Matrix, residuals: Array) -> Array:
    """Apply the transpose of the linear map `_compute_decision_values`."""
    return np.append(residuals.astype(np.float32) @ X, residuals.sum())


@dataclass(frozen=True)
class _RowLoss:
    """Each row's loss at one C. It is quadratic, with `curvature`, where the row is active."""

    epsilon: float
    curvature: Array
    lower: Array
    upper: Array

    def compute_dual_coef(self, residuals: Array) -> tuple[Array, Array]:
        """Return the loss's derivative in the residuals, and the mask of the active rows."""
        excess = residuals
        if self.epsilon:
            excess = residuals - np.clip(residuals, -self.epsilon, self.epsilon)
        unclipped = self.curvature * excess
        dual_coef = np.clip(unclipped, self.lower, self.upper)
        return dual_coef, (dual_coef == unclipped) & (dual_coef != 0)

    def compute_total(self, residuals: Array, dual_coef: Array) -> float:
        """Return the sum of the losses, given the result of `compute_dual_coef`."""
        excess = dual_coef / np.where(self.curvature > 0, self.curvature, 1)
        return dual_coef @ (residuals - excess / 2) - self.epsilon * np.abs(dual_coef).sum()


def _search_step_length(
    loss: _RowLoss, residuals: Array, shift: Array, linear_coef: float, quadratic_coef: float
) -> float:
    """Minimize loss(residuals - t shift) + linear_coef t + quadratic_coef t^2 / 2 over t.

    The derivative in t is piecewise linear, so this is Newton's method, within a bracket.
    """
    length, too_short, too_long = 1.0, 0.0, np.inf
    row_curvatures = loss.curvature * shift**2
    for _ in range(_MAX_LINE_SEARCH_STEPS):
        dual_coef, active = loss.compute_dual_coef(residuals - length * shift)
        slope = linear_coef + length * quadratic_coef - dual_coef @ shift
        curvature = quadratic_coef + row_curvatures @ active
        if abs(slope) <= _LINE_SEARCH_TOLERANCE * length * curvature:
            return length - slope / curvature if slope else length
        too_short, too_long = (too_short, length) if slope > 0 else (length, too_long)
        low = max(too_short, length / _MAX_LENGTH_FACTOR)
        high = min(too_long, length * _MAX_LENGTH_FACTOR)
        is_bracketed = (length - high) * curvature < slope < (length - low) * curvature
        length = length - slope / curvature if is_bracketed else (low + high) / 2
    return length


def solve_primal_path(
    X: Matrix, problem: DualProblem, C_values: Sequence[float], counter: OperationCounter
) -> Iterator[tuple[Array, DualSolutions]]:
    """Yield w and the dual solution for each C, warm-started from the previous one."""
    params = np.append(_apply_transpose(X, problem.initial)[:-1], 0.0)
    residuals = problem.linear_term - _compute_decision_values(X, params)
    if problem.diagonal.any():
        weights = 1 / np.where(problem.diagonal > 0, problem.diagonal, np.inf)
        widths = np.ones(1)
    else:
        weights = np.maximum(problem.upper, -problem.lower)
        widths = np.multiply(_SMOOTHING_WIDTHS, residuals.std() or 1.0)
    params[-1] = np.average(residuals, weights=weights)
    residuals -= params[-1]
    is_factored = isinstance(X, np.ndarray) and X.shape[1] <= _MAX_FACTORED_FEATURES
    newton = (_FactoredNewton if is_factored else _TruncatedNewton)(X, weights, counter)
    tolerance = _TOLERANCE_FACTOR * counter.options.tolerance
    total = problem.initial.sum()
    for C, width in product(C_values, widths):
        loss = _RowLoss(problem.epsilon, C / width * weights, C * problem.lower, C * problem.upper)
        for _ in range(_MAX_STEPS):
            coef = params[:-1]
            dual_coef, active = loss.compute_dual_coef(residuals)
            objective = coef @ coef / 2 + loss.compute_total(residuals, dual_coef)
            gradient = np.append(coef, total) - _apply_transpose(X, dual_coef)
            direction = newton.compute_direction(active, C / width, gradient)
            shift, coef_step = _compute_decision_values(X, direction), direction[:-1]
            penalty = float(np.append(coef, total) @ direction), float(coef_step @ coef_step)
            length = _search_step_length(loss, residuals, shift, *penalty)
            params = params + length * direction
            residuals = residuals - length * shift
            counter.add(X.size + _LINE_SEARCH_WORK * len(residuals))
            converged = bool(-gradient @ direction <= tolerance * objective)
            if converged:
                break
        if width == widths[-1]:
            dual_coef, _ = loss.compute_dual_coef(residuals)
            rows, values = np.arange(len(residuals)), problem.linear_term - residuals
            solution = DualSolutions.from_single(rows, dual_coef, values, params[-1], converged)
            yield params[:-1], solution
