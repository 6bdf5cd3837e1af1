import pandas as pd
import pytest

from pipeline.artifacts.records.evaluate import DUMMY_BASELINE, GRADIENT_BOOSTING, TUNED_SVM
from pipeline.evaluation.baselines import describe_best_baseline


@pytest.mark.parametrize(
    ("row_count", "difference", "expected"),
    [
        (200_000, 0.05, "significantly better"),
        (40_000, 0.05, "200,000 rows and this SVM on 40,000"),
        (40_000, -0.05, "significantly worse"),
    ],
)
def test_a_baseline_trained_on_more_rows_is_not_called_better(row_count, difference, expected):
    table = pd.DataFrame(
        {
            "model": [TUNED_SVM, DUMMY_BASELINE, GRADIENT_BOOSTING],
            "score": [0.7, 0.5, 0.7 + difference],
            "lead": [0, -0.2, difference],
            "lead_noise": 0.01,
            "rows": [row_count, row_count, 200_000],
        }
    )
    assert expected in describe_best_baseline(table, is_usable=True)
