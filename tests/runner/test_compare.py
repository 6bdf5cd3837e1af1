import numpy as np
import pytest
from scipy import stats

from pipeline import InputError
from pipeline.runner.compare import CVScores, compare_runs
from tests.support import ONE_CELL, make_classification_table, run_cli, train


def train_rings(*overrides):
    return train(None, "data=rings", *ONE_CELL, "model.kernel=rbf", *overrides)


def test_runs_are_ranked_with_significance_of_score_differences():
    runs = {
        "flat": train_rings("tune.gamma=1e-6"),
        "good": train_rings(),
        "near": train_rings("tune.C=1.1"),
    }
    comparison = compare_runs(runs)
    table = comparison.table.set_index("run")
    assert table.index[-1] == "flat"
    assert list(table.judged) == ["best", "within noise (paired)", "worse, beyond noise (paired)"]
    assert list(table.columns[:3]) == ["tune.C", "tune.gamma", "metric"]
    assert (comparison.best_name, len(comparison.notes)) == (table.index[0], 1)


def test_differing_folds_data_and_metrics_are_reported():
    runs = [
        train_rings(),
        train_rings("seed=1"),
        train_rings("data=iris"),
        train_rings("tune.metric=mcc"),
    ]
    output = run_cli("compare", *(run.root for run in runs))
    assert "(paired)" not in output
    assert "The metrics differ" in output
    assert "input=FILE" in output
    assert "Different validation folds" in run_cli("compare", runs[0].root, runs[1].root)


def test_copied_data_is_not_a_difference_and_unusable_run_is_reported():
    random_labels = make_classification_table(100).assign(y=[0, 1] * 50)
    first = train(random_labels, *ONE_CELL, until="evaluate")
    comparison = compare_runs({"unusable_run": first, "other": train(random_labels, *ONE_CELL)})
    assert list(comparison.table.columns[:2]) == ["run", "metric"]
    assert comparison.notes[-1].endswith(": unusable_run.")


def test_run_without_tune_stage_raises_input_error():
    with pytest.raises(InputError, match="tune did not finish"):
        compare_runs({"short": train(None, until="split")})


def test_paired_margin_is_the_corrected_t_interval():
    scores = np.random.default_rng(0).random((2, 5))
    first, other = (CVScores("mcc", row.mean(), 1.0, list(row), "", "") for row in scores)
    low, high = stats.ttest_rel(*scores).confidence_interval()
    assert first.compute_margin_of_error(other) == pytest.approx(
        (high - low) / 2 * np.sqrt(1 + 5 / 4)
    )


@pytest.mark.parametrize("content", ["", "{}", "[1]"])
def test_corrupt_result_file_raises_input_error(content):
    run = train_rings()
    run.get_path("tune/best.json").write_text(content)
    with pytest.raises(InputError, match=r"best\.json"):
        compare_runs({"corrupt": run})


def test_runs_on_different_data_have_no_best():
    comparison = compare_runs({"rings": train_rings(), "iris": train_rings("data=iris")})
    assert comparison.best_name is None
    assert comparison.table.judged.tolist() == ["not comparable"] * 2
    assert comparison.table.gap.isna().all()
