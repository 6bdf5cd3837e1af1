"""The distribution of an anomaly detector's scores."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.model.model import Model
from pipeline.report.figures.style import BLUE, ORANGE, RED, CaptionedFigure, create_subplots
from pipeline.report.formatting import format_number, format_percent
from pipeline.tasks.anomaly.output import AnomalyOutput
from pipeline.utils.arrays import Array

_BIN_COUNT = 40
_UPPER_QUANTILE = 0.9  # Of each class. The scores of far rows would compress all the others.
_MARGIN = 0.2  # Of the range, beyond that quantile and the threshold.


@dataclass(frozen=True)
class ScoreData:
    scores: dict[str, Array]  # Of the held-out rows, by actual class: normal, then any anomalies.
    threshold: float
    false_positive_rate: float  # The nominal one.


def load_scores(run: RunDirectory) -> ScoreData:
    output = Model.load(run.get_path(Artifact.MODEL)).output
    assert isinstance(output, AnomalyOutput)
    by_class = run.read_table(Artifact.PREDICTIONS, ["label", "score"]).groupby("label").score
    scores = {
        name: by_class.get_group(name).to_numpy() for name in sorted(by_class.groups, reverse=True)
    }
    return ScoreData(scores, output.threshold, output.rate)


def plot_scores(data: ScoreData) -> CaptionedFigure:
    figure, axes = create_subplots(3.6, 3.2)
    lower = min(scores.min() for scores in data.scores.values())
    upper = max(np.quantile(scores, _UPPER_QUANTILE) for scores in data.scores.values())
    if math.isfinite(data.threshold):
        lower, upper = min(lower, data.threshold), max(upper, data.threshold)
    upper += _MARGIN * (upper - lower)
    for (name, scores), color in zip(data.scores.items(), (BLUE, ORANGE), strict=False):
        weights = np.full(len(scores), 1 / len(scores))
        label = f"{name} (n={len(scores):,})"
        axes.hist(
            np.minimum(scores, upper),
            _BIN_COUNT,
            range=(lower, upper),
            weights=weights,
            color=color,
            alpha=0.6,
            lw=0,
            label=label,
        )
    axes.axvline(data.threshold, color=RED, lw=1)
    axes.set(title="Anomaly scores", xlabel="anomaly score", ylabel="fraction of the class")
    figure.legend(loc="outside lower center", ncols=2, fontsize=8)
    caption = (
        f"Rows above the red threshold, {format_number(data.threshold)}, are flagged. It is set "
        "for "
        f"a false positive rate of {format_percent(data.false_positive_rate)}."
    )
    if any(scores.max() > upper for scores in data.scores.values()):
        caption += " The last bin includes all higher scores."
    return CaptionedFigure(figure, caption)
