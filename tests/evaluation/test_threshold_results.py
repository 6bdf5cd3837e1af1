import numpy as np
import pytest

from pipeline import load_model
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import DecisionSummary, FitSummary, MetricValues
from pipeline.artifacts.verdict import Verdict
from tests.evaluation.support import evaluate
from tests.support import make_frame


def make_loan_table(priors=(0.8, 0.2), row_count=1500):
    rng = np.random.default_rng(0)
    y = rng.choice(len(priors), row_count, p=priors)
    X = rng.normal(size=(row_count, 3)) + 1.2 * np.eye(3)[y]
    return make_frame(X, np.array(["ok", "bad", "late"])[y])


@pytest.mark.parametrize("priors", [(0.8, 0.2), (0.5, 0.15, 0.35)])
def test_costs_are_stored_in_the_model_and_beat_constant_predictions(priors):
    table = make_loan_table(priors)
    run = evaluate(table, "decision.cost={bad: 8}")
    expected = run.read_table(Artifact.PREDICTIONS)
    misclassified = expected.label[expected.label != expected.prediction]
    decision = run.load(DecisionSummary)
    assert decision.total_cost == np.where(misclassified == "bad", 8, 1).sum()
    assert decision.total_cost < min(decision.constant_costs.values())
    assert f" {decision.total_cost:,.0f} (" in Verdict.from_run(run).text

    actual = load_model(run.root).predict(table.iloc[expected.row])
    assert actual.prediction.tolist() == expected.prediction.tolist()
    assert actual.probability_bad.tolist() == pytest.approx(expected.probability_bad.tolist())
    assert set(actual.prediction[actual.probability_bad > 0.2]) == {"bad"}


def test_a_rate_objective_marks_its_row_in_the_threshold_table():
    run = evaluate(make_loan_table(), "decision.rate=0.1")
    (chosen,) = run.read_table(Artifact.THRESHOLDS).query("chosen").itertuples()
    assert chosen.rate == run.load(MetricValues).root["rate"] == pytest.approx(0.1, abs=0.04)
    assert chosen.probability >= run.load(FitSummary).probability_threshold
    assert Verdict.from_run(run).usable


def test_an_unreachable_objective_is_reported():
    table = make_loan_table(row_count=600).drop(columns=["x0", "x1"])
    run = evaluate(table, "decision.precision=0.99")
    assert not run.load(DecisionSummary).reachable
    assert "decision.precision=0.99 cannot be reached" in Verdict.from_run(run).text
