"""The input and the output of the dual solvers."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pipeline.kernels.jit import compiled
from pipeline.kernels.tiles import take_csr_rows, transpose_csr
from pipeline.utils.arrays import Array

_UNBOUNDED = 1e100  # Replaces infinity, which compiled code must not see. Finite at any C.


class DualProblem(NamedTuple):
    """A quadratic program in the dual coefficients b, for a kernel matrix K and a value of C.

        maximize    linear_term'b - epsilon * sum(|b|) - b'(K + diag(diagonal) / C)b / 2
        subject to  C * lower <= b <= C * upper  and  sum(b) = sum(initial)

    The arrays are float64, of shape (rows,). `lower <= 0 <= upper`, `diagonal` is finite and
    non-negative, and `initial` lies within the bounds at the smallest C. A positive `epsilon`
    requires `lower = -upper` and `initial = 0`.
    """

    linear_term: Array
    lower: Array
    upper: Array
    diagonal: Array
    initial: Array
    epsilon: float

    @classmethod
    def create(
        cls,
        linear_term: ArrayLike,
        lower: ArrayLike,
        upper: ArrayLike,
        diagonal: ArrayLike = 0.0,
        initial: ArrayLike = 0.0,
        epsilon: float = 0.0,
    ) -> DualProblem:
        """Build a problem from arrays and scalars, which are broadcast. Bounds may be infinite."""
        bounds = np.maximum(lower, -_UNBOUNDED), np.minimum(upper, _UNBOUNDED)
        arrays = np.broadcast_arrays(linear_term, *bounds, diagonal, initial)
        return cls._make([*np.array(arrays, np.float64), float(epsilon)])


@compiled
def make_binary_problem(unsigned: DualProblem, rows: Array, signs: Array) -> DualProblem:
    """Return the classification problem on `rows`, whose labels are `signs`, +1 or -1.

    `unsigned` defines the loss on all training rows, as if each were positive: its variables are
    LIBSVM's alpha, and those of the result are b = signs * alpha. Signs of +1 leave it unchanged.
    """
    fields = np.empty((5, len(rows)))
    for i, row in enumerate(rows):
        lower, upper = signs[i] * unsigned.lower[row], signs[i] * unsigned.upper[row]
        fields[0, i] = signs[i] * unsigned.linear_term[row]
        fields[1, i] = min(lower, upper)
        fields[2, i] = max(lower, upper)
        fields[3, i] = unsigned.diagonal[row]
        fields[4, i] = signs[i] * unsigned.initial[row]
    return DualProblem(fields[0], fields[1], fields[2], fields[3], fields[4], unsigned.epsilon)


class DualSolutions(NamedTuple):
    """Fitted decision functions, ordered by problem and then by C.

    The first three fields concatenate the support vectors of all functions. The others have one
    entry per function.
    """

    rows: Array  # Indices into the training rows.
    dual_coef: Array
    decision_values: Array  # K @ b + intercept, without the problem's `diagonal`.
    support_counts: Array
    intercepts: Array
    converged: Array

    @classmethod
    def from_single(
        cls, rows: Array, dual_coef: Array, values: Array, intercept: float, converged: bool
    ) -> DualSolutions:
        """Build one function from the dual coefficient and decision value of each of `rows`."""
        support = dual_coef.nonzero()[0]
        function_fields = map(np.atleast_1d, (len(support), intercept, converged))
        return cls(rows[support], dual_coef[support], values[support], *function_fields)

    @classmethod
    def concatenate(cls, solutions: Iterable[DualSolutions]) -> DualSolutions:
        """Concatenate the functions of `solutions`, in order."""
        return cls(*map(np.concatenate, zip(*solutions, strict=True)))

    def to_matrix(self, values: Array, row_count: int) -> sparse.csc_array:
        """Scatter one value per support vector into a matrix of shape (row_count, functions)."""
        shape = row_count, len(self.intercepts)
        return sparse.csc_array((values, self.rows, self._indptr), shape)

    def take_dual_coef(self, rows: Array, row_count: int) -> sparse.csr_array:
        """Return `to_matrix(dual_coef, row_count)[rows]`, without SciPy's conversion overhead."""
        by_function = self._indptr, self.rows.astype(np.int32, copy=False), self.dual_coef
        indptr, functions, values = take_csr_rows(transpose_csr(by_function, row_count), rows)
        return sparse.csr_array((values, functions, indptr), (len(rows), len(self.intercepts)))

    @property
    def _indptr(self) -> Array:
        return np.append(0, self.support_counts.cumsum())
