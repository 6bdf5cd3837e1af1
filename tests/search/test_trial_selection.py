import pytest

from pipeline import InputError
from pipeline.cross_validation.hyperparameters import Fidelity, PathRequest
from pipeline.cross_validation.results import CVResult, FoldResult
from pipeline.search.search_space import GridPoint, SearchConfig
from pipeline.search.trials import Trial, TrialSelector
from tests.search.fake_executor import make_executor

SPACE = make_executor(None).space


def select_index(*results, row_count=1, **config):
    """Return the index of the selected result. C increases with the index."""
    trials = []
    for index, result in enumerate(results):
        point = GridPoint(0, index)
        params = SPACE.to_params(SPACE.default, point)
        request = PathRequest.from_single_C(params, Fidelity(1, row_count, 1))
        trials.append(Trial(index, request, CVResult([result]), point))
    selector = TrialSelector(SearchConfig(SPACE.options, ["a", "b"], **config), SPACE)
    return selector.select(trials).number


def test_without_roc_auc_the_top_score_wins_and_ties_go_to_the_simpler_model():
    assert select_index(FoldResult(0.8, 0.05), FoldResult(0.81, 0.05), FoldResult(0.81, 0.05)) == 1


def test_scores_are_smoothed_only_with_few_validation_rows():
    auc_values = [0.89, 0.89, 0.89, 0.8, 0.9, 0.8]
    results = [FoldResult(0.8, 0.01, roc_auc=auc) for auc in auc_values]
    assert (select_index(*results, row_count=500), select_index(*results, row_count=20_000)) == (
        0,
        4,
    )


def test_roc_auc_decides_only_within_one_standard_error():
    high_auc = FoldResult(0.8, roc_auc=0.95)
    assert select_index(high_auc, FoldResult(0.81, 0.02, roc_auc=0.9)) == 0
    assert select_index(high_auc, FoldResult(0.81, 0.005, roc_auc=0.9)) == 1


def test_unconverged_or_single_class_trial_is_not_selected():
    ineligible = FoldResult(0.9, 0, converged=False), FoldResult(0.9, 0, predicts_single_class=True)
    assert select_index(*ineligible, FoldResult(0.6, 0)) == 2
    with pytest.raises(InputError, match=r"tune\.C"):
        select_index(ineligible[0])


def test_select_simplest_within_one_standard_error():
    results = FoldResult(0.7), FoldResult(0.79), FoldResult(0.8, 0.02)
    assert select_index(*results, select="simplest") == 1


def test_select_recall_within_max_loss():
    results = [
        FoldResult(0.7, 0, recalls=(0.99, 0.99)),
        FoldResult(0.79, 0, recalls=(0.7, 0.8)),
        FoldResult(0.8, 0, recalls=(0.9, 0.6)),
    ]
    assert select_index(*results, select="recall", max_loss=0.02) == 1
    assert select_index(*results, select="recall", max_loss=0.02, recall_of=0) == 2
