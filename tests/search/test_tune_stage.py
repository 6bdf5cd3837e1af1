"""The tune stage on real fits: scores, search range, selection and budgets."""

import gc

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pipeline import InputError
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.run import TuningResult
from pipeline.search.trials import BestTrial
from pipeline.svm.options import SolverOptions
from tests.support import (
    ONE_CELL,
    get_cv_score,
    get_failures,
    make_classification_table,
    make_frame,
    train,
)


def test_grid_scores_match_grid_search_cv():
    table, grid = (
        make_classification_table(500, 6, 3),
        {"svc__C": [0.5, 4, 32], "svc__gamma": [0.02, 0.2]},
    )
    overrides = "tune=grid", "tune.C=[0.5,4,32]", "tune.gamma=[0.02,0.2]", "tune.metric=accuracy"
    run = train(table, *overrides, "scale.method=standard", "model.multiclass=ovo")
    rows = run.read_table(Artifact.ROWS).dropna()
    reference = make_pipeline(StandardScaler(), SVC(break_ties=True))
    search = GridSearchCV(reference, grid, cv=PredefinedSplit(rows.fold))
    search.fit(table.drop(columns="y").iloc[rows.row], table.y[rows.row])
    scores = run.read_table(Artifact.TRIALS).sort_values(["C", "gamma"]).score.to_numpy()
    assert scores == pytest.approx(search.cv_results_["mean_test_score"], abs=0.003)


@pytest.mark.parametrize(
    ("strategy", "kernel"),
    [
        ("guided", "poly"),
        ("guided", "laplace"),
        ("guided", "linear"),
        ("grid", "laplace"),
        ("grid", "linear"),
        ("tpe", "auto"),
        ("random", "poly"),
    ],
)
def test_every_strategy_finds_a_good_model(strategy, kernel):
    run = train(None, "data=iris", f"tune={strategy}", f"model.kernel={kernel}", "tune.trials=16")
    assert get_cv_score(run) > 0.93
    assert run.read_table(Artifact.TRIALS).degree.nunique() == (3 if kernel == "poly" else 1)


def test_results_do_not_depend_on_the_thread_count():
    one, two = (
        train(make_classification_table(700, 40, 3), f"compute.jobs={n}", "tune.trials=4")
        for n in (1, 2)
    )
    assert one.read_file_hashes("scale") == two.read_file_hashes("scale")
    assert one.read_file_hashes("tune") == two.read_file_hashes("tune")


def test_kernel_caches_are_freed_without_garbage_collection():
    def count_instances():
        return sum(type(instance) is SolverOptions for instance in gc.get_objects())

    gc.disable()
    try:
        before = count_instances()
        train(make_classification_table(), *ONE_CELL, until="evaluate")
        assert count_instances() == before
    finally:
        gc.enable()


def test_search_range_adapts_to_unscaled_features():
    table = make_classification_table(300)
    large = table.assign(**table.drop(columns="y") * 1000)
    assert (
        get_cv_score(train(large, "scale.method=none"))
        > get_cv_score(train(table, "scale.method=none")) - 0.02
    )


def test_unconverged_trial_is_not_selected():
    rng = np.random.default_rng(0)
    noise = make_frame(rng.normal(size=(200, 5)), rng.integers(2, size=200))
    overrides = "tune=grid", "model.kernel=linear", "scale.method=standard"
    run = train(noise, *overrides, "tune.C=[1,1e6]")
    assert run.read_table(Artifact.TRIALS).state.tolist() == ["COMPLETE", "FAIL"]
    assert run.read_json(Artifact.BEST)["C"] == 1
    with pytest.raises(InputError, match=r"tune\.C"):
        train(noise, *overrides, "tune.C=1e6")


def test_rare_class_reduces_the_fold_count_or_raises():
    table = make_classification_table(103).assign(y=["a"] * 100 + ["b"] * 3)
    run = train(table, until="explain")
    assert run.read_json(Artifact.SUMMARY)["folds"] == 2
    assert run.read_table(Artifact.TRIALS).score.notna().all()
    assert not get_failures(run)
    with pytest.raises(InputError, match="Class 'b' has too few rows"):
        train(table[:-2])


def test_class_weight_increases_the_recall_of_its_class():
    table = make_classification_table(400, class_sep=0.4)
    unweighted, weighted = (
        train(table, *ONE_CELL, f"model.class_weight={w}") for w in ("none", "{1:5}")
    )
    assert (
        weighted.read_json(Artifact.BEST)["recall_1"]
        > unweighted.read_json(Artifact.BEST)["recall_1"] + 0.1
    )


def test_exceeding_the_budget_subsamples_rows_and_compares_solvers():
    run = train(
        make_classification_table(30_000, 6, flip_y=0.3), "tune.effort=0.002", until="report"
    )
    solvers = run.read_table(Artifact.SOLVERS)
    assert set(solvers.solver) >= {"exact", "linear"}
    assert "weighted" in set(run.read_table(Artifact.TRIALS).scaler)
    assert solvers.score[0] == solvers.score.max()
    assert run.read_json(Artifact.FIT)["rows"] < 24_000
    page = run.get_path(Artifact.REPORT).read_text("utf-8")
    assert f"{run.load(TuningResult).train_row_count:,}" in page
    assert not get_failures(run)


@pytest.mark.parametrize("solver", ["nystroem", "linear"])
def test_explicit_solver_is_used(solver):
    run = train(None, "data=iris", f"model.solver={solver}", *ONE_CELL, until="explain")
    assert run.read_json(Artifact.BEST)["solver"] == solver
    assert run.read_json(Artifact.METRICS)["accuracy"] > 0.85
    assert not get_failures(run)


def test_nested_cross_validation_removes_selection_bias():
    rng = np.random.default_rng(1)
    noise = make_frame(rng.normal(size=(80, 5)), rng.integers(2, size=80))
    run = train(
        noise, "evaluate.nested=true", "scale.method=standard", "split.folds=3", until="evaluate"
    )
    assert run.read_json(Artifact.NESTED)["score"] < get_cv_score(run)


def test_metric_learning_beats_standard_scaling_with_noise_features():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 20))
    run = train(make_frame(X, X[:, 0] * X[:, 1] > 0), "experiment=quick", until="report")
    best_scores = run.read_table(Artifact.TRIALS).groupby("scaler").score.max()
    assert run.read_json(Artifact.BEST)["scaler"] == "weighted"
    assert best_scores["weighted"] > best_scores["standard"] + 0.1
    assert {params["column"] for params in run.read_json(Artifact.LEARNED_COLUMNS)[:2]} == {
        "x0",
        "x1",
    }
    assert run.read_json(Artifact.SHAP_METHOD)["method"] == "exact"


def test_missing_indicators_and_high_cardinality_categories_are_predictive():
    rng = np.random.default_rng(0)
    shop = rng.integers(300, size=2400)
    is_missing = rng.random(2400) < 0.3
    table = make_frame(
        np.where(is_missing, np.nan, rng.normal(size=2400)), is_missing | (shop % 2 == 0)
    )
    assert (
        get_cv_score(train(table.assign(shop=[f"s{k}" for k in shop]), *ONE_CELL, "tune.C=8"))
        > 0.93
    )


def test_metric_is_learned_inside_each_fold():
    rng = np.random.default_rng(0)
    noise = make_frame(rng.normal(size=(200, 300)), rng.integers(2, size=200))
    assert get_cv_score(train(noise, "scale.method=weighted")) < 0.62


def test_all_artifacts_report_the_same_cross_validation_score():
    overrides = "tune=grid", "tune.C=[0.5,2,8,32]", "tune.gamma=0.1", "scale.method=standard"
    run = train(
        make_classification_table(1500, classes=3, flip_y=0.2), *overrides, until="evaluate"
    )
    best = run.read_json(Artifact.BEST)
    strategies = run.read_table(Artifact.MULTICLASS).set_index("multiclass")
    assert len(best["path"]) > 1
    assert [
        run.read_table(Artifact.BASELINES).score[0],
        run.read_table(Artifact.LEARNING_CURVE).validation_mean.iloc[-1],
        strategies.score[best["multiclass"]],
    ] == pytest.approx([best["score"]] * 3, abs=1e-12)


def test_best_trial_is_stored_with_its_grid_point_and_out_of_fold_predictions():
    run = train(make_classification_table(300), "tune=grid", "scale.method=standard")
    best, summary = BestTrial.load(run), run.load(TuningResult)
    assert (best.trial.score, best.request.C_values) == (summary.score, summary.C_path)
    out_of_fold = best.trial.cv_result.out_of_fold
    assert len(out_of_fold.decision_values) == len(set(out_of_fold.indices)) == 240
    assert all(fold.fit_seconds > 0 for fold in out_of_fold.folds)
    trials = run.read_table(Artifact.TRIALS)
    assert trials.log2_C_offset[summary.number] == best.trial.grid_point.log_C
    assert set(trials.log2_gamma_offset.dropna()) == {-4, -2, 0, 2, 4}
