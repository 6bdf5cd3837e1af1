"""The content of figures, from synthetic data."""

import re

import numpy as np
import pytest

from pipeline.artifacts.records.evaluate import LearnedColumn
from pipeline.artifacts.records.explain import ExplanationMetadata, PartialDependence
from pipeline.report.figures.explanation import ClusterData, compute_beeswarm_offsets, plot_clusters
from pipeline.report.figures.learned_metric import plot_learned_metric
from pipeline.report.figures.partial_dependence import (
    PartialDependenceData,
    plot_partial_dependence,
)
from pipeline.report.figures.search import plot_heatmap
from tests.report.searches import build_heatmap, compute_score, make_grid_trials, make_trial

LEARNED_COLUMNS = [
    LearnedColumn(
        column=name,
        column_type=column_type,
        distance_fraction=fraction,
        values=values,
        transformed_values=transformed,
    )
    for name, column_type, fraction, values, transformed in (
        ("age", "numeric", 0.4, [18, 30, 90], [0, 0.9, 1]),
        ("seen", "date", 0.3, [19723, 19723.5, 20000], [0, 1, 2]),
        ("town", "category", 0.2, ["a", "_b", "$c$"], [1, 3, 2]),
        ("note", "text", 0.1, [], []),
    )
]


def test_the_heatmap_annotates_each_cell_and_has_a_legend_entry_for_each_mark():
    cells = make_grid_trials()[1:-1]
    data = build_heatmap([*cells, make_trial(128, 1, state="FAIL"), make_trial(2**2.5, 2**-3)])
    figure = plot_heatmap(data).figure
    annotations = figure.axes[0].texts
    assert len(annotations) == len(cells)
    for annotation in annotations:
        x, y = map(round, annotation.get_position())
        assert annotation.get_text() == f"{compute_score(2 ** (2 * x - 1), 2 ** (2 * y - 6)):.3f}"
    legend = [text.get_text() for text in figure.legends[0].texts]
    assert legend == ["selected trial", "not evaluated", "failed to converge", "additional trial"]


@pytest.mark.parametrize(("min_score", "is_clipped"), [(0.5, True), (0.89, False)])
def test_the_colorbar_label_gives_the_clipping_value(min_score, is_clipped):
    scores = {1: min_score, 4: 0.895, 16: 0.9}
    data = build_heatmap([make_trial(C, 1, score=score) for C, score in scores.items()])
    colorbar = plot_heatmap(data).figure.axes[1]
    assert ("0.870" in colorbar.get_ylabel()) == is_clipped


def test_each_learned_transform_has_a_panel_in_original_units():
    captioned = plot_learned_metric(LEARNED_COLUMNS)
    _, age, seen, town = captioned.figure.axes
    assert [axes.get_title() for axes in (age, seen, town)] == ["age", "seen", "town"]
    assert age.lines[0].get_xdata().tolist() == [18, 30, 90]
    assert str(seen.lines[0].get_xdata()[1]) == "2024-01-01T12:00:00"
    assert [label.get_text() for label in town.get_yticklabels()] == ["_b", "$c$", "a"]
    assert [bar.get_width() for bar in town.patches] == [3, 2, 1]
    assert "90%" in captioned.caption
    assert len(plot_learned_metric(LEARNED_COLUMNS[3:]).figure.axes) == 1


def test_equal_beeswarm_values_get_distinct_offsets():
    offsets = compute_beeswarm_offsets(np.array([0.0, 0.0, 0.0, 1.0]), axis_range=1)
    assert offsets.tolist() == [0, 0.5, -0.5, 0]


def test_a_linear_best_trial_is_shown_with_the_best_nonlinear_heatmap():
    linear = [make_trial(C, None, kernel="linear") for C in (1, 4, 16)]
    data = build_heatmap([*make_grid_trials(), *linear])
    assert data.runner_up.best_trial.score == max(trial["score"] for trial in make_grid_trials())
    assert (data.is_selected, data.runner_up.is_selected) == (True, False)
    titles = " ".join(axes.get_title() for axes in plot_heatmap(data).figure.axes)
    assert "C = 8 and gamma = 0.25" in titles
    assert "C = 16," in titles


def test_a_sampled_search_is_drawn_as_markers_on_a_background():
    others = [make_trial(4, 0.5, scaler="minmax"), make_trial(64, 0.5, state="FAIL")]
    data = build_heatmap([*make_grid_trials(), *others], 0, "tpe")
    axes = plot_heatmap(data).figure.axes[0]
    assert len(axes.images) == 1
    # Completed trials, another scaler's trial, the failed trial and the selected trial.
    assert [len(markers.get_offsets()) for markers in axes.collections] == [20, 1, 1, 1]


def test_the_caption_gives_the_best_score_if_another_trial_was_selected():
    scores = {1: 0.897, 4: 0.9, 16: 0.8}
    data = build_heatmap([make_trial(C, 1, score=score) for C, score in scores.items()], 0)
    captioned = plot_heatmap(data)
    assert re.findall(r"\d\.\d+", captioned.caption) == ["0.897", "0.900"]
    (marked,) = [patch for patch in captioned.figure.axes[0].patches if patch.get_linewidth() > 1]
    assert tuple(marked.get_center()) == data.to_coordinates(data.best_trial)


def test_a_lower_is_better_metric_clips_high_scores_and_ranks_low_scores_first():
    trials = [make_trial(C, 1, score=score) for C, score in {1: 0.2, 4: 0.205, 16: 0.9}.items()]
    data = build_heatmap([*trials, make_trial(1, 1, kernel="rbf", score=0.3)], 0, metric="log_loss")
    assert [entry.score for entry in data.kernel_scores] == [0.2, 0.3]
    assert any("0.230" in axes.get_ylabel() for axes in plot_heatmap(data).figure.axes)


def test_each_outcome_of_the_cluster_test_has_its_own_caption_with_both_silhouettes():
    def get_caption(threshold, has_clusters):
        metadata = ExplanationMetadata(
            method="exact",
            explained_count=2,
            support_vector_count=2,
            background_row_count=2,
            silhouette=0.6,
            silhouette_threshold=threshold,
            has_clusters=has_clusters,
        )
        caption = plot_clusters(ClusterData(np.eye(2), np.arange(2), metadata)).caption
        assert re.findall(r"0\.\d+", caption) == ["0.60", f"{threshold:.2f}"]
        return re.sub(r"0\.\d+", "", caption)

    assert len({get_caption(0.7, False), get_caption(0.4, False), get_caption(0.4, True)}) == 3


def test_partial_dependence_has_a_panel_per_column_with_its_opposing_fraction():
    individual = np.array([[0.0, 1, 2], [0, 2, 1]])
    columns = [
        PartialDependence(
            column=name,
            grid=[1, 2, 4],
            mean=individual.mean(axis=0),
            individual=individual,
            direction="increasing",
            opposing_fraction=index / 10,
            row_count=200,
        )
        for index, name in enumerate("abcd")
    ]
    captioned = plot_partial_dependence(PartialDependenceData(columns, "prediction"))
    assert [axes.get_xlabel() for axes in captioned.figure.axes] == list("abcd")
    last = captioned.figure.axes[-1]
    assert [line.get_ydata().tolist() for line in last.lines] == [
        *individual.tolist(),
        [0, 1.5, 1.5],
    ]
    assert "30%" in last.get_title()
    assert "'d': 30%" in captioned.caption
