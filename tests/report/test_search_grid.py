import numpy as np
import pytest

from pipeline.artifacts.records.run import TuningResult
from pipeline.report.search_grid import BestScoreByKernel, load_search_heatmap
from tests.report.searches import build_heatmap, compute_score, make_grid_trials, make_trial
from tests.support import train


def test_grid_trials_fill_cells_and_refinement_trials_are_off_grid():
    data = build_heatmap(
        [make_trial(2**1.5, 2**-2), *make_grid_trials(), make_trial(2**2.5, 2**-3)]
    )
    assert data.C_axis.ticks == [0.5, 2, 8, 32, 128]
    assert data.gamma_axis.ticks == [1 / 64, 1 / 16, 1 / 4, 1]
    assert len(data.cells) == 20
    for (x, y), cell in data.cells.items():
        assert cell.score == compute_score(data.C_axis.ticks[x], data.gamma_axis.ticks[y])
    assert list(map(data.to_coordinates, data.off_grid_trials)) == [(1.25, 2), (1.75, 1.5)]
    assert data.to_coordinates(data.best_trial) == (1.75, 1.5)


def test_other_hyperparameters_and_fidelities_are_excluded():
    overrides = [{"scaler": "quantile"}, {"kernel": "rbf"}, {"rows": 2400}, {"folds": 2}]
    others = [make_trial(2, 1, score=0.1, **override) for override in overrides]
    data = build_heatmap([*make_grid_trials(), *others], 0)
    assert data.cells[1, 3].score == compute_score(2, 1)
    assert not data.off_grid_trials


def test_the_axes_extend_to_a_best_trial_at_higher_fidelity():
    data = build_heatmap(
        [*make_grid_trials(), make_trial(8, 8, rows=50_000, validation_rows=800, score=0.97)]
    )
    assert data.standard_error == pytest.approx(2 * 0.005)  # On a quarter of the validation rows.
    assert (data.row_count, data.best_trial.row_count, data.best_trial.score) == (800, 50_000, 0.97)
    assert data.gamma_axis.ticks[-2:] == [1, 4]
    assert data.to_coordinates(data.best_trial) == (2, 4.5)
    assert (2, 4) not in data.cells


def test_a_failed_trial_has_a_cell_but_is_not_completed():
    failed = make_trial(128, 1, state="FAIL", score=0.99)
    data = build_heatmap([*make_grid_trials()[:-1], failed], 0)
    assert data.cells[4, 3].failed
    assert len(data.completed_trials) == 19


def test_an_explicit_grid_keeps_its_values_as_ticks():
    trials = [make_trial(C, gamma) for C in (1, 1.1, 500) for gamma in (0.01, 0.1)]
    data = build_heatmap(trials, 2, "grid")
    assert data.C_axis.ticks == [1, 1.1, 500]
    assert data.gamma_axis.is_evenly_spaced
    assert not data.C_axis.is_evenly_spaced
    assert data.cells[data.to_coordinates(data.best_trial)].score == compute_score(1.1, 0.01)


def test_a_linear_kernel_has_only_a_c_axis():
    data = build_heatmap([make_trial(0.03 * 4**step, None, kernel="linear") for step in range(4)])
    assert data.C_axis.ticks == pytest.approx([0.03, 0.12, 0.48, 1.92])
    assert list(data.cells) == [(0, 0), (1, 0), (2, 0), (3, 0)]
    assert not data.gamma_axis.ticks


def test_kernels_are_compared_at_equal_fidelity_where_possible():
    others = [
        make_trial(1, 1, kernel="rbf", score=0.7),
        make_trial(4, 1, kernel="rbf", score=0.99, state="FAIL"),
        make_trial(1, None, kernel="linear", score=0.6, rows=9000),
        make_trial(8, 0.25, score=0.95, rows=2400),
    ]
    assert build_heatmap([*make_grid_trials(), *others]).kernel_scores == [
        BestScoreByKernel("laplace", "standard", compute_score(8, 0.25), 800, is_selected=True),
        BestScoreByKernel("rbf", "standard", 0.7, 800, is_selected=False),
        BestScoreByKernel("linear", "standard", 0.6, 9000, is_selected=False),
    ]


@pytest.mark.parametrize("strategy", ["guided", "grid", "tpe", "random"])
def test_the_best_trial_of_a_real_search_is_at_its_c_and_gamma(strategy):
    run = train(None, "data=rings", "model.kernel=rbf", f"tune={strategy}")
    best = run.load(TuningResult)
    data = load_search_heatmap(run)
    assert data.best_trial in data.completed_trials
    assert data.best_trial.score == pytest.approx(best.score)
    assert bool(data.cells) == (strategy in ("guided", "grid"))
    for axis, value in ((data.C_axis, best.C), (data.gamma_axis, best.gamma)):
        np.testing.assert_allclose(np.diff(np.log2(axis.ticks)), 2)
        assert axis.ticks[0] * 4 ** axis.to_coordinate(value) == pytest.approx(value, rel=1e-5)


def test_a_refinement_trial_outside_the_rectangle_gets_no_cell():
    data = build_heatmap([*make_grid_trials(), make_trial(2, 2**-8)])
    assert len(data.cells) == len(make_grid_trials())
    assert [(trial.C, trial.gamma) for trial in data.off_grid_trials] == [(2, 2**-8)]
