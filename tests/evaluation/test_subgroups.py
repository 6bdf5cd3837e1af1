import numpy as np
import pandas as pd
import pytest

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.run import SplitSummary
from pipeline.artifacts.verdict import Verdict
from pipeline.data.metadata_columns import MetadataColumn
from pipeline.evaluation.disparity import compute_rate_p_value, describe_disparities
from pipeline.evaluation.holdout import HoldoutPredictions, HoldoutResult
from pipeline.evaluation.subgroups import evaluate_periods, evaluate_subgroups
from pipeline.metrics.classification import ClassificationPredictions
from tests.evaluation.support import evaluate
from tests.support import make_classification_table, make_mixed_table

ROW_COUNT = 400
METRIC = "balanced_accuracy"
INDICES = np.arange(ROW_COUNT)


def make_result(error_rate):
    rng = np.random.default_rng(0)
    y_true = rng.integers(2, size=ROW_COUNT)
    y_pred = np.where(rng.random(ROW_COUNT) < error_rate, 1 - y_true, y_true)
    probabilities = np.eye(2)[y_pred]
    predictions = ClassificationPredictions(y_true, y_pred, probabilities)
    holdout = HoldoutPredictions(predictions, probabilities, INDICES, pd.DataFrame(index=INDICES))
    return HoldoutResult.from_predictions(holdout, seed=0)


def test_only_a_significant_difference_is_marked():
    region = MetadataColumn("region", "category", INDICES % 4.0, ["北", "east", "south", "west"])
    sex = MetadataColumn("sex", "category", INDICES // 200.0, ["f", "m"])
    result = make_result(np.where(region.values == 0, 0.4, 0.1))
    table = evaluate_subgroups(result, [region, sex], METRIC, 0).set_index("value")
    assert table.index[table.differs].tolist() == ["北"]
    assert table.rows.tolist() == [100] * 4 + [200] * 2
    assert table.loc["北", "accuracy_high"] < table.loc["east", "accuracy"]


def test_numeric_columns_are_binned_and_missing_values_form_a_subgroup():
    age = MetadataColumn("age", "numeric", np.where(INDICES < 300, INDICES // 6 + 20, np.nan))
    table = evaluate_subgroups(make_result(0.1), [age], METRIC, 0)
    assert table.value.tolist() == [*(f"{n} to {n + 9}" for n in range(20, 70, 10)), "(missing)"]
    assert table.rows.tolist() == [60] * 5 + [100]


def test_periods_show_a_decline_over_time():
    days = INDICES[::-1] // 10.0
    result = make_result(np.where(days >= 30, 0.5, 0.05))
    table = evaluate_periods(result, MetadataColumn("day", "date", days), METRIC, 0)
    assert table.start.tolist() == ["1970-01-01", "1970-01-11", "1970-01-21", "1970-01-31"]
    assert table[METRIC].idxmin() == 3
    assert table.differs[3]


def test_a_dropped_column_can_define_subgroups():
    run = evaluate(make_mixed_table(), "evaluate.by=code", "data.drop=code")
    table = run.read_table(Artifact.SUBGROUPS)
    assert table.value.tolist() == ["01", "02", "A3"]
    assert table.rows.sum() == run.load(SplitSummary).test_row_count


def test_disparity_is_in_the_verdict():
    table = make_classification_table(400, class_sep=2)
    run = evaluate(table.assign(region=table.y), "evaluate.by=region", "data.drop=region")
    assert "'region'" in Verdict.from_run(run).text


def make_rate_result(rng, positive_rate, groups=INDICES):
    y_true = rng.integers(2, size=ROW_COUNT)[groups]
    y_pred = (rng.random(ROW_COUNT)[groups] < positive_rate).astype(int)
    probabilities = np.eye(2)[y_pred]
    predictions = ClassificationPredictions(y_true, y_pred, probabilities)
    holdout = HoldoutPredictions(predictions, probabilities, groups, pd.DataFrame(index=INDICES))
    return HoldoutResult.from_predictions(holdout, seed=0)


def test_rate_disparity_is_flagged_although_the_metric_is_equal():
    sex = MetadataColumn("sex", "category", INDICES // 200.0, ["f", "m"])
    result = make_rate_result(np.random.default_rng(0), np.where(sex.values == 0, 0.5, 0.1))
    table = evaluate_subgroups(result, [sex], METRIC, 0)
    assert not table.differs.any()
    assert table[["rate_differs", "false_positive_rate_differs", "recall_differs"]].all(axis=None)
    assert table.rate_ratio.tolist() == pytest.approx([1, table.rate[1] / table.rate[0]])
    is_counted = (sex.values == 0) & (result.predictions.y_true == 0)
    expected = result.predictions.y_pred[is_counted].mean()
    assert table.false_positive_rate[0] == pytest.approx(expected)
    assert table.false_positive_rate_low[0] < expected < table.false_positive_rate_high[0]
    assert len(describe_disparities(table, METRIC)) == 3


@pytest.mark.parametrize(("group_size", "weight_sigma"), [(1, 0), (10, 0), (1, 1)])
def test_rate_test_holds_its_level_for_grouped_and_weighted_rows(group_size, weight_sigma):
    rng = np.random.default_rng(0)
    groups = INDICES // group_size
    p_values = [
        compute_rate_p_value(
            rng.random(ROW_COUNT)[groups] < 0.3,
            rng.random(ROW_COUNT)[groups] < 0.4,
            groups,
            rng.lognormal(0, weight_sigma, ROW_COUNT),
        )
        for _ in range(400)
    ]
    assert 0.01 < np.mean(np.array(p_values) < 0.05) <= 0.06
