import optuna
import pytest

from pipeline.search.search_space import GridPoint
from tests.search.fake_executor import (
    AUTO_OPTIONS,
    compute_peak_score,
    make_executor,
    run_fake_search,
)


@pytest.mark.parametrize(
    "optimum", [GridPoint(0, 1), GridPoint(8, -7), GridPoint(-10, 15), GridPoint(6, 11)]
)
def test_grid_expands_to_an_optimum_outside_the_initial_grid(optimum):
    executor = make_executor(
        lambda categorical, point, row_count: compute_peak_score(
            point, optimum.log_gamma, optimum.log_C
        )
    )
    assert (
        executor.space.to_grid_point(run_fake_search(executor, trials=0).best_trial.params)
        == optimum
    )


def test_constant_score_selects_the_simplest_model_without_expansion():
    executor = make_executor(lambda categorical, point, row_count: 0.8)
    result = run_fake_search(executor, trials=0)
    assert len(result.trials) == 25
    assert executor.space.to_grid_point(result.best_trial.params).log_C == -3


@pytest.mark.parametrize(
    ("kernel", "scaler"),
    [("laplace", "weighted"), ("rbf", "weighted"), ("rbf", "minmax"), ("linear", "standard")],
)
def test_each_configuration_can_be_selected_and_has_a_full_grid(kernel, scaler):
    def compute_score(categorical, point, row_count):
        advantage = 0.002 * (categorical.kernel == kernel) + 0.002 * (categorical.scaler == scaler)
        return compute_peak_score(point, 0, 3) + advantage

    result = run_fake_search(make_executor(compute_score, options=AUTO_OPTIONS), trials=0)
    best = result.best_trial.categorical
    assert (best.kernel, best.scaler) == (kernel, scaler)
    grid = [trial.params for trial in result.trials if trial.categorical == best]
    gammas, C_values = {params.gamma for params in grid}, {params.C for params in grid}
    assert len(grid) == len(gammas) * len(C_values)
    assert len(gammas) == (1 if kernel == "linear" else 5)


def test_tpe_receives_each_batch_and_improves_on_the_grid(monkeypatch):
    completed_counts = []
    ask = optuna.Study.ask

    def record_ask(study, *args):
        completed_counts.append(sum(trial.value is not None for trial in study.trials))
        return ask(study, *args)

    monkeypatch.setattr(optuna.Study, "ask", record_ask)
    executor = make_executor(lambda categorical, point, row_count: compute_peak_score(point, 1, 2))
    assert (
        run_fake_search(executor).best_trial.score
        > run_fake_search(executor, trials=0).best_trial.score
    )
    assert len(set(completed_counts)) == 3


def test_a_task_axis_is_searched_under_a_loss_metric():
    def compute_loss(categorical, point, row_count):
        return 2 - compute_peak_score(point, 0, 3) + abs(categorical.epsilon - 0.3)

    options = {"kernel": ["rbf"], "scaler": ["standard"], "epsilon": [0.1, 0.3, 1.0]}
    result = run_fake_search(make_executor(compute_loss, options=options), greater_is_better=False)
    assert result.best_trial.params.to_row()["epsilon"] == 0.3
    assert result.best_trial.grid_point == GridPoint(0, 3)
