"""Partial dependence and individual conditional expectation (ICE) of the top numeric columns."""

from dataclasses import replace

import numpy as np

from pipeline.artifacts.records.explain import PartialDependence, PartialDependences
from pipeline.data.schema import FeatureTable
from pipeline.explanation.formatting import get_numeric_column
from pipeline.model.model import Model
from pipeline.utils.arrays import Array, to_dense

_MAX_COLUMNS = 6
_QUANTILES = np.linspace(0.05, 0.95, 10)  # The tails have too few rows to support a curve.
_MAX_ROWS = 100  # They estimate a fraction of the rows to about 0.05.
_MAX_STORED_CURVES = 30  # More would overlap in a figure.
_MIN_STEP = 0.01  # In standard deviations of the output. A smaller reversal is negligible.


def supports_partial_dependence(model: Model) -> bool:
    """Return whether the model has a single output, and dense numeric columns to vary."""
    has_numeric = "numeric" in model.schema.column_types.values()
    return model.output.problem_count == 1 and has_numeric and not model.schema.is_sparse


def compute_partial_dependences(
    model: Model, features: FeatureTable, ranked_columns: list[str], threads: int
) -> PartialDependences:
    """Vary each of the first numeric `ranked_columns` in a sample of the training `features`."""
    schema = model.schema
    sample = features.take(np.random.default_rng(0).permutation(len(features))[:_MAX_ROWS])
    min_step = _MIN_STEP * model.decision_function(sample, threads).std()
    columns = [name for name in ranked_columns if schema.column_types[name] == "numeric"]
    dependences = []
    for column in columns[:_MAX_COLUMNS]:
        grid = _get_grid(get_numeric_column(features, schema, column))
        if len(grid) < 2:
            continue
        curves = _compute_ice_curves(model, sample, column, grid, threads)
        mean = curves.mean(axis=0)
        sign = 1 if mean[-1] >= mean[0] else -1
        dependences.append(
            PartialDependence(
                column=column,
                grid=grid,
                mean=mean,
                individual=curves[:_MAX_STORED_CURVES],
                direction="increasing" if sign > 0 else "decreasing",
                opposing_fraction=(sign * np.diff(curves) < -min_step).any(axis=1).mean(),
                row_count=len(sample),
            )
        )
    return PartialDependences(dependences)


def _get_grid(x: Array) -> Array:
    """Return quantiles of `x`, or of its distinct values if one value holds nearly all rows."""
    x = x[~np.isnan(x)]
    if not len(x):
        return x
    grid = np.unique(np.quantile(x, _QUANTILES, method="nearest"))
    return (
        grid
        if len(grid) > 1
        else np.unique(np.quantile(np.unique(x), _QUANTILES, method="nearest"))
    )


def _compute_ice_curves(
    model: Model, sample: FeatureTable, column: str, grid: Array, threads: int
) -> Array:
    """Return the decision values of shape (rows, len(grid)), with `column` set to each value."""
    repeated = sample.take(np.repeat(np.arange(len(sample)), len(grid)))
    X = to_dense(repeated.numeric)
    X[:, model.schema.numeric_columns.index(column)] = np.tile(grid, len(sample))
    return model.decision_function(replace(repeated, numeric=X), threads).reshape(len(sample), -1)
