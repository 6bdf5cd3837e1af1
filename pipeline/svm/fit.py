"""Fit all decision functions of an SVM along a path of C. Every fit calls `fit_path`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pipeline.kernels.blocks import compute_kernel_sums
from pipeline.kernels.feature_matrix import HybridMatrix, center_rows, estimate_center
from pipeline.kernels.kernel import Kernel, PairwiseKernel
from pipeline.svm.dual import allocate_workspace, make_dual_solver
from pipeline.svm.kernel_expansion import KernelExpansion
from pipeline.svm.losses import Loss
from pipeline.svm.monotone import AdditiveTerm, fit_additive_term, mask_features
from pipeline.svm.multiclass import SINGLE_FUNCTION, MulticlassStrategy
from pipeline.svm.nystroem import LANDMARK_COUNT, Nystroem
from pipeline.svm.one_vs_one import OneVsOnePairs, get_pair_rows, solve_small_pairs
from pipeline.svm.options import MAX_CACHED_ROWS, OperationCounter, SolverOptions
from pipeline.svm.primal import solve_primal_path
from pipeline.svm.problem import DualProblem, DualSolutions, make_binary_problem
from pipeline.utils.arrays import (
    Array,
    Matrix,
    compute_robust_scale,
    get_evenly_spaced_indices,
    to_dense,
)

# The sample and the Nystroem approximation with which monotone terms are fitted.
_MAX_ADDITIVE_ROWS = 10_000
_ADDITIVE_LANDMARK_COUNT = 200
_ADDITIVE_WORK_PER_ROW = 20_000  # In units of roughly a nanosecond.


@dataclass(frozen=True)
class SVMProblem:
    """The training data and all hyperparameters except C."""

    X: Matrix
    y: Array  # Class indices, or a regression's target. The one-class loss ignores it.
    sample_weight: Array  # Multiplies C for each row.
    kernel: Kernel
    strategy: MulticlassStrategy = SINGLE_FUNCTION
    loss: Loss | None = None  # None is the hinge for the exact solver, and else the squared hinge.
    # Solve a regression in units of y's standard deviation. The optimum is the same, but the
    # tolerance no longer depends on y's units.
    standardizes_target: bool = False
    is_log_scale: bool = False  # Of the resulting `KernelExpansion`. For the one-class loss.
    # +1 or -1 by feature index: the direction in which the single decision function is monotone.
    monotone: dict[int, int] = field(default_factory=dict)

    @property
    def strata(self) -> Array:
        """The class indices, or zeros if there are no classes."""
        return self.y if self.strategy.class_count > 1 else np.zeros(len(self.y), np.intp)

    @cached_property
    def pairs(self) -> OneVsOnePairs:
        return OneVsOnePairs.from_labels(self.y, self.strategy.class_count)

    def iter_binary_problems(self, start: int = 0) -> Iterator[tuple[Array, Array]]:
        """Yield the row indices and signs of each binary problem, from index `start` on."""
        for index, class_signs in enumerate(self.strategy.signs[start:], start):
            if self.strategy.uses_voting:
                yield get_pair_rows(self.pairs, index)
            else:
                yield np.arange(len(self.y)), class_signs[self.strata]


@dataclass(frozen=True)
class RegularizationPath:
    """The models of one `SVMProblem` at several values of C, which `step` indexes.

    Decision functions are ordered by binary problem, then by C.
    """

    strategy: MulticlassStrategy
    expansion: KernelExpansion
    solutions: DualSolutions
    train_row_count: int
    work: float
    origin: Array  # The center of the training data, where float32 distances are most accurate.

    @property
    def step_count(self) -> int:
        """The number of values of C."""
        return len(self.solutions.intercepts) // len(self.strategy.signs)

    @cached_property
    def converged(self) -> Array:
        """For each C, whether all binary problems converged."""
        return np.logical_and.reduce(self.solutions.converged.reshape(-1, self.step_count))

    def _get_functions(self, step: int) -> slice:
        return slice(step, None, self.step_count)

    def _to_step_matrix(self, values: Array, step: int) -> sparse.csr_array:
        matrix = self.solutions.to_matrix(values, self.train_row_count)
        return matrix[:, self._get_functions(step)].tocsr()

    def get_expansion(self, step: int) -> KernelExpansion:
        """Return the decision functions at one C."""
        return self.expansion.select(self._get_functions(step))

    def get_dual_coef(self, step: int) -> sparse.csr_array:
        """Return the dual coefficients at one C, of shape (training rows, problems)."""
        return self._to_step_matrix(self.solutions.dual_coef, step)

    def get_support_decision_values(self, step: int) -> sparse.csr_array:
        """Return the support vectors' decision values, with the sparsity of `get_dual_coef`.

        They come from the solver's gradient, so they need no kernel values and have its precision.
        """
        return self._to_step_matrix(self.solutions.decision_values, step)

    def count_support_vectors(self) -> list[int]:
        """Return, for each C, the number of rows that are a support vector in any problem."""
        counts = self.solutions.support_counts
        steps = np.arange(len(counts)) % self.step_count
        is_support = np.zeros((self.step_count, self.train_row_count), bool)
        is_support[steps.repeat(counts), self.solutions.rows] = True
        return np.count_nonzero(is_support, axis=1).tolist()

    def compute_decision_values(self, X: Matrix, thread_count: int = 1) -> Array:
        """Return decision values of shape (C values, rows, problems), with a float32 kernel."""
        model = self.expansion
        if model.kernel.is_linear or model.is_log_scale:
            values = model.decision_function(X, thread_count).T
        else:
            X, offsets = model.split_rows(X)
            centered_basis = center_rows(model.basis_vectors, self.origin)
            basis = HybridMatrix.from_matrix(centered_basis, np.float32)
            rows = basis.partition_like(center_rows(X, self.origin))
            values = compute_kernel_sums(model.kernel, basis, model.dual_coef, rows, thread_count)
            values += model.intercepts[:, None] + offsets.T
        return values.reshape(len(self.strategy.signs), self.step_count, -1).transpose(1, 2, 0)


def fit_path(
    problem: SVMProblem, C_values: Sequence[float], solver: str, options: SolverOptions
) -> RegularizationPath:
    """Fit at each of the ascending `C_values`. `solver` is `exact`, `nystroem` or `linear`."""
    if problem.standardizes_target:
        return _fit_standardized(problem, C_values, solver, options)
    if solver == "linear":
        problem = replace(problem, kernel=Kernel("linear"))
    kernel = problem.kernel
    loss = problem.loss or Loss("hinge" if solver == "exact" else "squared_hinge")
    dual = loss.make_dual(problem.y, problem.sample_weight)
    counter = OperationCounter(options)
    additive = _fit_monotone_features(problem, counter) if problem.monotone else None
    if additive:
        offsets = additive.compute_contributions(problem.X).sum(axis=1)
        signs = problem.strategy.signs[0, problem.strata]
        dual = dual._replace(linear_term=dual.linear_term - signs * offsets)
        problem = replace(problem, X=mask_features(problem.X, additive.feature_indices))
    if dual.initial.any() and C_values[0] < 1:
        raise ValueError(f"The {loss.name} loss requires C >= 1. Got {C_values[0]}.")
    # Translating X changes nothing for a product kernel and, if the dual coefficients sum to zero,
    # only the intercept of a linear model.
    can_center = kernel.is_product or (kernel.is_linear and not dual.initial.any())
    origin = estimate_center(problem.X) if can_center else np.zeros(problem.X.shape[1])
    fit = _fit_dual if solver == "exact" else _fit_primal
    model, solutions = fit(problem, dual, center_rows(problem.X, origin), C_values, counter)
    if kernel.is_linear:
        model = replace(model, intercepts=model.intercepts - model.basis_vectors @ origin)
    model = replace(model, is_log_scale=problem.is_log_scale)
    if additive:
        model = replace(model, additive=additive)
        values = solutions.decision_values + offsets[solutions.rows]
        solutions = solutions._replace(decision_values=values)
    row_count = len(problem.y)
    return RegularizationPath(problem.strategy, model, solutions, row_count, counter.work, origin)


def _fit_monotone_features(problem: SVMProblem, counter: OperationCounter) -> AdditiveTerm:
    """Fit the additive term beside an approximation of the kernel on the other features."""
    rows = get_evenly_spaced_indices(len(problem.y), _MAX_ADDITIVE_ROWS)
    X, strata = problem.X[rows], problem.strata[rows]
    masked = mask_features(X, list(problem.monotone))
    nystroem = Nystroem.fit(problem.kernel, masked, strata, _ADDITIVE_LANDMARK_COUNT)
    matrix = PairwiseKernel(problem.kernel, masked[nystroem.landmarks])(masked)
    features = matrix @ nystroem.whitening
    features /= np.sqrt(matrix[nystroem.landmarks].diagonal().mean()) or 1  # As if k(x, x) = 1.
    is_classification = problem.strategy.class_count > 1
    targets = problem.strategy.signs[0, strata] if is_classification else problem.y[rows]
    counter.add(_ADDITIVE_WORK_PER_ROW * len(rows))
    weights = problem.sample_weight[rows]
    return fit_additive_term(X, problem.monotone, features, targets, weights, is_classification)


def _fit_standardized(
    problem: SVMProblem, C_values: Sequence[float], solver: str, options: SolverOptions
) -> RegularizationPath:
    """Fit a regression on the standardized target, and return the path in the original units."""
    assert problem.loss
    center, scale = np.median(problem.y), compute_robust_scale(problem.y)
    loss = replace(problem.loss, epsilon=problem.loss.epsilon / scale)
    standardized = replace(
        problem, y=(problem.y - center) / scale, loss=loss, standardizes_target=False
    )
    # The regularizer is quadratic in y's units, as the squared loss is. The absolute one is linear.
    C_unit = 1 if loss.name.startswith("squared_") else scale
    path = fit_path(standardized, [C / C_unit for C in C_values], solver, options)
    model, solutions = path.expansion, path.solutions
    model = replace(model, additive=model.additive and model.additive.scale(scale))
    intercepts = center + scale * model.intercepts
    if model.kernel.is_linear:
        model = replace(model, basis_vectors=scale * model.basis_vectors, intercepts=intercepts)
    else:
        model = replace(model, dual_coef=scale * model.dual_coef, intercepts=intercepts)
    solutions = solutions._replace(
        dual_coef=scale * solutions.dual_coef,
        decision_values=center + scale * solutions.decision_values.astype(float),
        intercepts=center + scale * solutions.intercepts,
    )
    return replace(path, expansion=model, solutions=solutions)


def _fit_dual(
    problem: SVMProblem,
    unsigned: DualProblem,
    X_centered: Matrix,
    C_values: Sequence[float],
    counter: OperationCounter,
) -> tuple[KernelExpansion, DualSolutions]:
    X = HybridMatrix.from_matrix(X_centered, np.float32)
    solutions = _solve_binary_problems(problem, unsigned, X, np.array(C_values, float), counter)
    if problem.kernel.is_linear:
        coef = to_dense(solutions.to_matrix(solutions.dual_coef, len(X)).T @ X_centered)
        return KernelExpansion.from_linear_weights(coef, solutions.intercepts), solutions
    support = np.flatnonzero(np.bincount(solutions.rows))
    support = support[np.argsort(problem.strata[support], kind="stable")]
    basis, dual_coef = problem.X[support], solutions.take_dual_coef(support, len(X))
    return KernelExpansion(problem.kernel, basis, dual_coef, solutions.intercepts), solutions


def _solve_binary_problems(
    problem: SVMProblem,
    unsigned: DualProblem,
    X: HybridMatrix,
    C_values: Array,
    counter: OperationCounter,
) -> DualSolutions:
    kernel = problem.kernel
    pairs = problem.pairs if problem.strategy.uses_voting else None
    with allocate_workspace(pairs.max_row_count if pairs else len(X), counter.options) as workspace:
        solutions = []
        if pairs:
            solutions = solve_small_pairs(pairs, kernel, X, unsigned, C_values, workspace, counter)
        # Without pairs, every problem has all the rows, so one kernel cache serves them all.
        shared_solver = None if pairs else make_dual_solver(kernel, X, workspace, counter)
        for rows, signs in problem.iter_binary_problems(len(solutions)):
            if problem.strategy.class_count > 1 and abs(signs.sum()) == len(signs):
                solutions += [_make_constant_solution(rows, signs)] * len(C_values)
                continue
            solver = shared_solver or make_dual_solver(kernel, X[rows], workspace, counter)
            dual = make_binary_problem(unsigned, rows, signs)
            solutions.append(solver.solve(dual, C_values, rows))
    return DualSolutions.concatenate(solutions)


def _make_constant_solution(rows: Array, signs: Array) -> DualSolutions:
    """Return the function that always predicts the only class present, as in a user's fold."""
    intercept = float(np.sign(signs.sum()))
    return DualSolutions.from_single(rows, np.zeros(len(signs)), signs, intercept, converged=True)


def _fit_primal(
    problem: SVMProblem,
    unsigned: DualProblem,
    X_centered: Matrix,
    C_values: Sequence[float],
    counter: OperationCounter,
) -> tuple[KernelExpansion, DualSolutions]:
    """Fit a linear SVM on X itself or, for a nonlinear kernel, on its Nystroem features."""
    counter.options.spare_buffers.clear()  # The features need that memory.
    if problem.kernel.is_linear:
        coef, solutions = _fit_linear(problem, unsigned, X_centered, C_values, counter)
        return KernelExpansion.from_linear_weights(coef, solutions.intercepts), solutions
    nystroem = Nystroem.fit(problem.kernel, problem.X, problem.strata)
    features = nystroem.transform(HybridMatrix.from_matrix(X_centered, np.float32), counter)
    coef, solutions = _fit_linear(problem, unsigned, features, C_values, counter)
    basis, dual_coef = problem.X[nystroem.landmarks], sparse.csr_array(nystroem.whitening @ coef.T)
    return KernelExpansion(problem.kernel, basis, dual_coef, solutions.intercepts), solutions


def _fit_linear(
    problem: SVMProblem,
    unsigned: DualProblem,
    features: Matrix,
    C_values: Sequence[float],
    counter: OperationCounter,
) -> tuple[Array, DualSolutions]:
    """Return the weights, of shape (functions, features), and the dual solutions."""
    coefs = []
    solutions = []
    for rows, signs in problem.iter_binary_problems():
        X = features[rows] if problem.strategy.uses_voting else features
        dual = make_binary_problem(unsigned, rows, signs)
        for coef, solution in solve_primal_path(X, dual, C_values, counter):
            coefs.append(coef)
            solutions.append(solution._replace(rows=rows[solution.rows]))
    return np.array(coefs, float), DualSolutions.concatenate(solutions)


def estimate_fit_bytes(
    row_count: int, row_bytes: float, solver: str, options: SolverOptions
) -> float:
    """Estimate the peak memory of one fit."""
    X_bytes = row_count * row_bytes
    if solver == "exact":
        copy_count = 3 if row_count > MAX_CACHED_ROWS else 2  # Subproblems copy their rows.
        return copy_count * X_bytes + options.get_cache_bytes(row_count)
    feature_bytes = 4 * LANDMARK_COUNT * row_count if solver == "nystroem" else 0
    return 2 * X_bytes + feature_bytes
