"""`compare` with `input`: champion against challenger."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from pipeline import InputError, load_model
from pipeline.artifacts.layout import Artifact
from tests.support import ONE_CELL, make_classification_table, make_frame, run_cli, train

TABLE = make_classification_table(700, class_sep=1.5)
NEW_ROWS = TABLE[300:]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A weak and a strong model, with overlapping training rows and opposite positive classes."""
    options = {"until": "evaluate", "folder": tmp_path_factory.mktemp("runs")}
    weak = train(TABLE[:200], *ONE_CELL, "data.drop=[x0,x1,x2]", "data.positive=0", **options)
    strong = train(TABLE[100:300], *ONE_CELL, "data.positive=1", **options)
    return weak, strong


def run_compare(runs, table, *args):
    table.to_csv("new.csv", index=False)
    output = run_cli("compare", *(run.root for run in runs), "input=new.csv", "output=t.csv", *args)
    return pd.read_csv("t.csv"), output


def test_models_are_ranked_on_the_same_rows_with_a_paired_interval(runs):
    table, _ = run_compare(runs, NEW_ROWS)
    weak, strong = (load_model(run.root).predict(NEW_ROWS).prediction for run in runs)
    expected = [balanced_accuracy_score(NEW_ROWS.y, y_pred) for y_pred in (strong, weak)]
    assert table.run.tolist() == [str(run.root) for run in runs[::-1]]
    assert table.balanced_accuracy.tolist() == pytest.approx(expected)
    assert table.roc_auc[0] > 0.9
    worse = table.iloc[1]
    assert worse.difference == pytest.approx(expected[1] - expected[0])
    assert worse.difference_low < worse.difference < worse.difference_high < 0
    assert worse.significant
    assert worse.changed_decisions == (weak != strong).sum()


def test_training_rows_of_any_model_and_unlabeled_rows_are_excluded(runs):
    training_rows = []
    for run, offset in zip(runs, (0, 100), strict=True):
        test_rows = run.read_table(Artifact.PREDICTIONS).row + offset
        training_rows.append(TABLE[offset : offset + 200].drop(test_rows))
    training = pd.concat(training_rows).drop_duplicates()
    unlabeled = NEW_ROWS[:7].assign(y="")
    expected, _ = run_compare(runs, NEW_ROWS)
    table, output = run_compare(runs, pd.concat([training, NEW_ROWS, unlabeled]))
    pd.testing.assert_frame_equal(table, expected)
    assert {"400", str(len(training)), "7"} <= set(output.split())
    with pytest.raises(InputError, match="input="):
        run_compare(runs, training)


def test_file_without_target_raises(runs):
    with pytest.raises(InputError, match="'y'"):
        run_compare(runs, NEW_ROWS.drop(columns="y"))


def test_output_does_not_overwrite_a_data_file(runs):
    with pytest.raises(InputError, match=r"new\.csv"):
        run_compare(runs, NEW_ROWS, "output=new.csv")
    assert len(pd.read_csv("new.csv")) == len(NEW_ROWS)


def test_anomaly_detector_without_target_uses_the_labels_of_another_model():
    rng = np.random.default_rng(0)
    is_anomaly = np.arange(300) % 10 == 0
    X = rng.normal(size=(300, 2)) + 8 * is_anomaly[:, None]
    table = make_frame(X, np.where(is_anomaly, "bad", "ok"))
    overrides = "task=anomaly", "tune=grid", "tune.nu=0.5", "tune.gamma=0.3"
    labeled = train(table[:150], *overrides, until="evaluate")
    normal_rows = table[:150].query("y == 'ok'").drop(columns="y")
    unlabeled = train(normal_rows, *overrides, "data.target=null", until="evaluate")
    result, _ = run_compare([unlabeled, labeled], table[150:])
    assert (result.roc_auc > 0.99).all()
    with pytest.raises(InputError, match=r"data\.target"):
        run_compare([unlabeled], table[150:])
