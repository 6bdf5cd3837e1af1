"""Plot the decision boundaries and margins of small problems, some with analytic solutions."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_circles, make_moons

from pipeline import SVM
from pipeline.utils.arrays import Array

_LINE_STYLES = ["--", "-", "--"]  # A margin, the boundary, a margin.
HARD_MARGIN_C = 1e6  # No alpha reaches this bound.
ANALYTIC_PROBLEMS = {
    "two points": ([[1, 2], [3, 1]], [1, -1]),
    "three points": ([[3, 3], [4, 3], [1, 1]], [1, 1, -1]),
    "all support vectors": ([[0, 0], [1, 1], [1, 0]], [1, 1, -1]),
}
RINGS = make_circles(200, noise=0.06, factor=0.4, random_state=0)
NOISY_MOONS = make_moons(200, noise=0.3, random_state=0)


def fit_hard_margin(name: str) -> SVM:
    return SVM(HARD_MARGIN_C, kernel="linear", tol=1e-6).fit(*ANALYTIC_PROBLEMS[name])


def get_alphas(model: SVM, row_count: int) -> Array:
    """Return the dual coefficient alpha of every training row."""
    return np.bincount(model.support_, np.abs(model.dual_coef_[0]), row_count)


def map_quadratic_features(X: Array) -> Array:
    """Return the explicit features whose inner product is the degree-2 polynomial kernel."""
    return np.column_stack([X[:, 0] ** 2, X[:, 1] ** 2, np.sqrt(2) * X[:, 0] * X[:, 1]])


def _plot_model(
    axes: Any, model: SVM, X: Array, y: Array, title: str, feature_map: Any = np.asarray
) -> None:
    padding = 0.4 * np.ptp(X)
    x1, x2 = np.meshgrid(*np.linspace(X.min(axis=0) - padding, X.max(axis=0) + padding, 150).T)
    grid = np.column_stack([x1.ravel(), x2.ravel()])
    values = model.decision_function(feature_map(grid)).reshape(x1.shape)
    axes.contour(x1, x2, values, [-1, 0, 1], colors="k", linewidths=0.8, linestyles=_LINE_STYLES)
    axes.scatter(*X.T, c=y, cmap="coolwarm", s=10)
    axes.scatter(*X[model.support_].T, s=45, facecolors="none", edgecolors="k", lw=0.4)
    axes.set_title(title, fontsize=9)


def _plot_analytic_problem(axes: Any, name: str) -> None:
    X, y = ANALYTIC_PROBLEMS[name]
    model = fit_hard_margin(name)
    w = model.coef_[0]
    hyperplane = (
        f"w = {w.round(2)}, b = {model.intercept_[0]:.2g}, margin {2 / np.linalg.norm(w):.3f}"
    )
    title = f"{hyperplane}\nalpha = {get_alphas(model, len(y)).round(2)}"
    _plot_model(axes, model, np.array(X), np.array(y), title)


def _plot_rings(axes: Any, name: str, model: SVM, feature_map: Any = np.asarray) -> None:
    X, y = RINGS
    accuracy = model.fit(feature_map(X), y).score(feature_map(X), y)
    _plot_model(axes, model, X, y, f"{name}: accuracy {accuracy:.2f}", feature_map)


def _plot_noisy_moons(axes: Any, C: float, gamma: float) -> None:
    model = SVM(C, gamma=gamma).fit(*NOISY_MOONS)
    _plot_model(
        axes,
        model,
        *NOISY_MOONS,
        f"C = {C}, gamma = {gamma}: {len(model.support_)} support vectors",
    )


def make_figure() -> Figure:
    """Plot one row each for the analytic problems, the rings, increasing C and increasing gamma."""
    figure = Figure((13, 12.5), layout="constrained")
    analytic_axes, ring_axes, C_axes, gamma_axes = figure.subplots(4, 4)
    for axes, name in zip(analytic_axes, ANALYTIC_PROBLEMS, strict=False):
        _plot_analytic_problem(axes, name)
    analytic_axes[3].axis("off")
    _plot_rings(ring_axes[0], "linear", SVM(kernel="linear"))
    _plot_rings(ring_axes[1], "RBF", SVM(HARD_MARGIN_C))
    _plot_rings(ring_axes[2], "degree 2", SVM(HARD_MARGIN_C, kernel="poly", degree=2, gamma=1))
    _plot_rings(
        ring_axes[3],
        "linear on quadratic features",
        SVM(HARD_MARGIN_C, kernel="linear"),
        map_quadratic_features,
    )
    for axes, C in zip(C_axes, (0.1, 1, 10, 1000), strict=True):
        _plot_noisy_moons(axes, C, gamma=1)
    for axes, gamma in zip(gamma_axes, (0.1, 1, 10, 100), strict=True):
        _plot_noisy_moons(axes, C=1, gamma=gamma)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "output_path", type=Path, nargs="?", default=Path("outputs/worked_examples.png")
    )
    output_path = parser.parse_args().output_path
    output_path.parent.mkdir(parents=True, exist_ok=True)
    make_figure().savefig(output_path, dpi=90)
    print(f"Wrote {output_path}.")
