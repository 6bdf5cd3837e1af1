from dataclasses import replace

import numpy as np

from pipeline.cross_validation.hyperparameters import Fidelity
from pipeline.data.target import Target
from pipeline.search import budget
from tests.search.fake_executor import (
    AUTO_OPTIONS,
    WORK_PER_ROW_PAIR,
    compute_peak_score,
    make_executor,
    run_fake_search,
)

ROW_COUNT = 250_000


def test_gamma_follows_an_optimum_that_shifts_with_the_row_count():
    def compute_score(categorical, point, row_count):
        return compute_peak_score(point, 2 * np.log(row_count / 5000), 1)

    executor = make_executor(compute_score, ROW_COUNT)
    result = run_fake_search(executor)
    assert result.best_trial.fidelity.train_row_count > 30_000
    assert executor.space.to_grid_point(result.best_trial.params).log_gamma >= 3


def test_narrow_kernel_is_found_although_linear_is_best_on_the_subsample():
    def compute_score(categorical, point, row_count):
        if categorical.kernel == "laplace" and point.log_gamma >= 2 and row_count > 10_000:
            return 0.9
        return (
            0.7
            if categorical.kernel == "linear"
            else compute_peak_score(point, -4, 3, 0.6 + 0.05 * (categorical.kernel == "laplace"))
        )

    assert (
        run_fake_search(make_executor(compute_score, ROW_COUNT, AUTO_OPTIONS)).best_trial.score
        == 0.9
    )


def test_competitive_narrow_kernel_is_promoted_on_a_small_step(monkeypatch):
    def compute_score(categorical, point, row_count):
        narrow_peak = np.interp(
            row_count, [8000, 10_000, 25_000, 30_000], [0.4, 0.699, 0.699, 0.75]
        )
        return max(
            compute_peak_score(point, -4, 7, 0.7), compute_peak_score(point, 2, 1, narrow_peak)
        )

    monkeypatch.setattr(
        "tests.search.fake_executor.WORK_PER_ROW_PAIR", 7
    )  # So that the last step is short.
    assert run_fake_search(make_executor(compute_score, ROW_COUNT)).best_trial.score == 0.75


def test_result_is_never_worse_than_the_untuned_model():
    def compute_score(categorical, point, row_count):
        is_untuned = categorical.scaler == "standard" and categorical.has_gamma and point.log_C == 0
        return (
            0.8
            if is_untuned and row_count > 10_000
            else 0.6 + 0.1 * (categorical.kernel == "laplace")
        )

    best = run_fake_search(make_executor(compute_score, ROW_COUNT, AUTO_OPTIONS)).best_trial
    assert (best.score, best.params.C) == (0.8, 1)


def test_final_fit_uses_all_rows_only_if_the_score_improves():
    def get_final_row_count(gain):
        def compute_score(categorical, point, row_count):
            return compute_peak_score(point, 0, 1, 0.5) + gain * np.log(row_count)

        return run_fake_search(make_executor(compute_score, ROW_COUNT)).final_row_count

    assert get_final_row_count(0.02) == ROW_COUNT
    assert WORK_PER_ROW_PAIR * get_final_row_count(0) ** 2 <= budget.FINAL_FIT_WORK


def test_work_is_within_the_budgets_and_scales_with_effort():
    def compute_total_work(effort):
        executor = make_executor(
            lambda categorical, point, row_count: compute_peak_score(point, 0, 1),
            ROW_COUNT,
            AUTO_OPTIONS,
        )
        run_fake_search(executor, effort=effort)
        fidelities = [request.fidelity for request in executor.requests]
        step_count = len({fidelity.train_row_count for fidelity in fidelities}) - 1
        allowed = effort * (budget.GUIDED_SEARCH_WORK + step_count * budget.FIDELITY_STEP_WORK)
        work = sum(
            WORK_PER_ROW_PAIR * fidelity.train_row_count**2 * fidelity.fold_count
            for fidelity in fidelities
        )
        assert work < 1.3 * allowed
        return work

    assert compute_total_work(1) > 5 * compute_total_work(0.1)


def test_grid_search_promotes_its_best_trial_unchanged():
    executor = make_executor(
        lambda categorical, point, row_count: compute_peak_score(point, 0, 1), ROW_COUNT
    )
    gammas = tuple(np.geomspace(0.01, 1, 20))
    result = run_fake_search(
        executor, strategy="grid", C_values=(1, 2), gamma_values=gammas, effort=0.1
    )
    assert result.best_trial.fidelity.train_row_count > result.trials[0].fidelity.train_row_count
    assert len({trial.params for trial in result.trials}) == 40


def test_intermediate_fidelity_has_fewer_folds_unless_imbalanced():
    fold_data = make_executor(None, ROW_COUNT).shared.fold_data
    sample = Fidelity(5000, 5000, 5)
    assert budget.ComputeBudget(fold_data, 1).reduce_folds(sample).fold_count == 3
    assert budget.ComputeBudget(fold_data, 1).reduce_folds(fold_data.full_fidelity).fold_count == 5
    rare = replace(
        fold_data, target=Target.from_class_indices((np.arange(ROW_COUNT) % 100 == 0).astype(int))
    )
    assert budget.ComputeBudget(rare, 1).reduce_folds(sample).fold_count == 5


def test_small_step_to_all_rows_stays_near_the_best_grid_point():
    executor = make_executor(
        lambda categorical, point, row_count: compute_peak_score(point, 0, 1), 12_000
    )
    result = run_fake_search(executor)
    *last, _untuned = [trial for trial in result.trials if trial.fidelity.train_row_count == 9600]
    assert result.trials[0].fidelity.train_row_count < 9600
    assert result.best_trial.fidelity.fold_count == 5
    assert max(executor.space.to_grid_point(trial.params).log_gamma for trial in last) == 1


def test_configuration_selected_at_a_higher_fidelity_has_a_full_grid():
    def compute_score(categorical, point, row_count):
        if categorical.kernel == "laplace":
            return compute_peak_score(point, 0, 1, 0.91 if row_count > 10_000 else 0.899)
        is_default = (categorical.kernel, categorical.scaler) == ("rbf", "standard")
        return compute_peak_score(point, 0, 1, 0.9 if is_default else 0.8)

    result = run_fake_search(make_executor(compute_score, ROW_COUNT, AUTO_OPTIONS))
    first = result.trials[0].fidelity
    params = [
        t.params
        for t in result.trials
        if (t.categorical, t.fidelity) == (result.best_trial.categorical, first)
    ]
    assert result.best_trial.categorical.kernel == "laplace"
    assert len(params) == 5 * len({params.C for params in params})


def test_linear_solver_is_compared_when_the_exact_solver_affords_all_rows():
    def get_best_solver(advantage):
        def compute_score(categorical, point, row_count):
            return (
                compute_peak_score(point, 0, 1, 0.5)
                + 0.02 * np.log(row_count)
                + advantage * (categorical.solver == "linear")
            )

        result = run_fake_search(
            make_executor(compute_score, ROW_COUNT, AUTO_OPTIONS), compare_solvers=True
        )
        assert len({trial.fidelity.train_row_count for trial in result.solver_trials}) == 1
        return result.best_trial.categorical.solver

    assert (get_best_solver(0.005), get_best_solver(-0.005)) == ("linear", "exact")


def test_minimizing_a_loss_equals_maximizing_its_negation():
    def get_requests(sign):
        def compute_score(categorical, point, row_count):
            score = compute_peak_score(point, np.log(row_count / 100), 7) + 0.02 * np.log(row_count)
            return sign * (score + 0.01 * (categorical.kernel == "laplace"))

        executor = make_executor(compute_score, ROW_COUNT, AUTO_OPTIONS)
        result = run_fake_search(executor, greater_is_better=sign > 0, compare_solvers=True)
        return executor.requests, result.best_trial.request, result.final_row_count

    assert get_requests(-1) == get_requests(1)
