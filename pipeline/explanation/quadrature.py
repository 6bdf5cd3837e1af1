"""The compiled quadrature of exact SHAP values. docs/solver.md derives the formula."""

from functools import cache

import numpy as np

from pipeline.kernels.exponential import compute_negative_exp
from pipeline.kernels.jit import compiled
from pipeline.kernels.tiles import CsrArrays, compute_feature_distance
from pipeline.utils.arrays import Array

NODES_PER_PASS = 4
_MAX_EXPONENT = 100.0  # exp(-100) is negligible, yet a product of four is still a safe divisor.


@cache
def get_gauss_legendre_rule(node_count: int) -> Array:
    """Return the rule on [0, 1], of shape (passes, 2, `NODES_PER_PASS`): nodes, then weights."""
    nodes, weights = np.polynomial.legendre.leggauss(node_count)
    rule = np.stack([(nodes + 1) / 2, weights / 2])
    return rule.reshape(2, -1, NODES_PER_PASS).swapaxes(0, 1).copy()


@compiled
def _load_tile(
    basis: CsrArrays,
    start: int,
    feature_columns: Array,
    feature_groups: Array,
    power: int,
    tile: Array,
    offsets: Array,
) -> None:
    """Copy the active features of the basis vectors from `start` on into the dense `tile`.

    An inactive feature is zero in all rows, so it adds a constant distance to its group's row of
    `offsets`. The last row of `offsets` collects the inactive groups.
    """
    indptr, indices, data = basis
    tile.fill(0)
    offsets.fill(0)
    for s in range(min(tile.shape[1], len(indptr) - 1 - start)):
        for k in range(indptr[start + s], indptr[start + s + 1]):
            feature = indices[k]
            if feature_columns[feature] >= 0:
                tile[feature_columns[feature], s] = data[k]
            else:
                offsets[feature_groups[feature], s] += compute_feature_distance(data[k], power)


@compiled
def _compute_factors(
    row: Array,
    column_groups: Array,
    tile: Array,
    offsets: Array,
    gamma: float,
    power: int,
    out: Array,
) -> None:
    """Write each group's factor of the kernel between `row` and each basis vector to `out`."""
    flat_out = out.reshape(-1)
    flat_offsets = offsets.reshape(-1)
    for k in range(len(flat_out)):
        flat_out[k] = flat_offsets[k]
    for column in range(len(row)):
        group = column_groups[column]
        value = row[column]
        for s in range(tile.shape[1]):
            out[group, s] += compute_feature_distance(value - tile[column, s], power)
    for k in range(len(flat_out)):
        flat_out[k] = compute_negative_exp(min(gamma * flat_out[k], _MAX_EXPONENT))


@compiled
def _integrate_pass(
    u: Array, v: Array, dual_coef: Array, rule: Array, products: Array, sums: Array
) -> None:
    """Add four quadrature nodes: at each, the product of all factors divided by the group's."""
    group_count, width = u.shape
    t0, t1, t2, t3 = rule[0, 0], rule[0, 1], rule[0, 2], rule[0, 3]
    # Indexing the two-dimensional array in the loops would prevent vectorization.
    p0, p1, p2, p3 = products[0], products[1], products[2], products[3]
    for node in range(NODES_PER_PASS):
        for s in range(width):
            products[node, s] = rule[1, node] * dual_coef[s]
    for j in range(group_count):
        for s in range(width):
            base = v[j, s]
            delta = u[j, s] - base
            p0[s] *= base + t0 * delta
            p1[s] *= base + t1 * delta
            p2[s] *= base + t2 * delta
            p3[s] *= base + t3 * delta
    for j in range(group_count):
        for s in range(width):
            base = v[j, s]
            delta = u[j, s] - base
            f0, f1, f2, f3 = (
                base + t0 * delta,
                base + t1 * delta,
                base + t2 * delta,
                base + t3 * delta,
            )
            # The sum of p / f over a common denominator, because division is slow.
            first = (p0[s] * f1 + p1[s] * f0) * (f2 * f3)
            second = (p2[s] * f3 + p3[s] * f2) * (f0 * f1)
            sums[j, s] += delta * (first + second) / ((f0 * f1) * (f2 * f3))


@compiled
def accumulate_shap_values(
    X: Array,
    background: Array,
    column_groups: Array,
    basis: CsrArrays,
    dual_coef: Array,
    feature_columns: Array,
    feature_groups: Array,
    gamma: float,
    power: int,
    rules: Array,
    width: int,
    values: Array,
) -> None:
    """Add the contribution of `basis`, summed over the background, to `values` (rows, groups).

    `X` and `background` hold only the active features, whose groups are `column_groups`.
    `feature_columns` and `feature_groups` give every feature's column and group, or -1 if inactive.
    The vectorized loops run over tiles of `width` basis vectors.
    """
    group_count = values.shape[1]
    tile = np.empty((len(column_groups), width))
    offsets = np.empty((group_count + 1, width))
    tile_coef = np.empty(width)
    u = np.empty((group_count, width))
    v = np.empty((len(background), group_count, width))
    products = np.empty((NODES_PER_PASS, width))
    sums = np.zeros((group_count, width))
    for start in range(0, len(dual_coef), width):
        _load_tile(basis, start, feature_columns, feature_groups, power, tile, offsets)
        tile_coef.fill(0)
        for s in range(min(width, len(dual_coef) - start)):
            tile_coef[s] = dual_coef[start + s] * compute_negative_exp(gamma * offsets[-1, s])
        for b in range(len(background)):
            _compute_factors(background[b], column_groups, tile, offsets, gamma, power, v[b])
        for r in range(len(X)):
            _compute_factors(X[r], column_groups, tile, offsets, gamma, power, u)
            for b in range(len(background)):
                for k in range(len(rules)):
                    _integrate_pass(u, v[b], tile_coef, rules[k], products, sums)
            for j in range(group_count):
                for s in range(width):
                    values[r, j] += sums[j, s]
                    sums[j, s] = 0
