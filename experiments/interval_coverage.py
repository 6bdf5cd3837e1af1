"""Simulate the coverage of the 95% confidence intervals, and the accuracy of standard errors.

A simulated model gives each class a Gaussian decision value, and adds a margin for the true class.
The true metric is that of a very large sample with the same class proportions. An interval's width
is divided by 2 x 1.96 true standard errors. For a nearly perfect model those are close to zero,
while no sample can exclude a few errors, so its ratios are large.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from experiments.harness import print_header, print_row
from pipeline.metrics.classification import ClassificationPredictions
from pipeline.metrics.confidence_intervals import compute_difference_interval, compute_intervals
from pipeline.metrics.standard_errors import compute_standard_errors
from pipeline.utils.arrays import Array

POPULATION_SIZE = 200_000  # Rows from which a true value is computed.
MARGINS = {"poor": 0.5, "fair": 2.0, "good": 4.0}  # In standard deviations of the noise.
INTRACLASS_CORRELATION = 0.7  # The fraction of the noise variance that a group's rows share.
BASELINE_NOISE_STD = 0.7  # The baseline's decision values are the model's plus this noise.
MINORITY_COUNTS = (1, 2, 4, 8, 30)


@dataclass(frozen=True)
class Scenario:
    group_counts: tuple[int, ...]  # By class.
    margin: float
    group_size: int = 1

    def sample(
        self, rng: np.random.Generator
    ) -> tuple[ClassificationPredictions, ClassificationPredictions, Array]:
        """Return the predictions of the model and of a noisier baseline, and the rows' groups."""
        class_count = len(self.group_counts)
        group_labels = np.repeat(np.arange(class_count), self.group_counts)
        groups = np.repeat(np.arange(len(group_labels)), self.group_size)
        y = group_labels[groups]
        group_noise = rng.normal(
            0, np.sqrt(INTRACLASS_CORRELATION), (len(group_labels), class_count)
        )[groups]
        row_noise = rng.normal(0, np.sqrt(1 - INTRACLASS_CORRELATION), group_noise.shape)
        scores = group_noise + row_noise + self.margin * np.eye(class_count)[y]
        baseline_scores = scores + rng.normal(0, BASELINE_NOISE_STD, scores.shape)
        return _make_predictions(y, scores), _make_predictions(y, baseline_scores), groups

    def sample_population(
        self, rng: np.random.Generator, row_count: int
    ) -> tuple[ClassificationPredictions, ClassificationPredictions]:
        multiplier = row_count // sum(self.group_counts)
        large = replace(
            self,
            group_counts=tuple(multiplier * count for count in self.group_counts),
            group_size=1,
        )
        return large.sample(rng)[:2]


def _make_predictions(y: Array, scores: Array) -> ClassificationPredictions:
    centered = scores - scores.mean(axis=1, keepdims=True)
    return ClassificationPredictions(y, scores.argmax(axis=1), centered)


def simulate(
    scenario: Scenario, repeat_count: int, differences: bool, population_size: int = POPULATION_SIZE
) -> pd.DataFrame:
    """Return by metric the `coverage`, and the `width` and standard `error` relative to the truth.

    With `differences`, the intervals are those of the model's score minus the baseline's.
    """
    rng = np.random.default_rng(0)
    model, baseline = scenario.sample_population(rng, population_size)
    metrics = model.metric_names
    truth = {
        name: model.score(name) - (baseline.score(name) if differences else 0) for name in metrics
    }
    records = []
    for seed in range(repeat_count):
        model, baseline, groups = scenario.sample(rng)
        if differences:
            intervals = {
                name: compute_difference_interval(model, baseline, name, groups) for name in metrics
            }
        else:
            intervals = compute_intervals(model, groups, seed)
        for name, (lower, upper) in intervals.items():
            record = {
                "metric": name,
                "estimate": model.score(name) - (baseline.score(name) if differences else 0),
                "covered": lower <= truth[name] <= upper,
                "width": upper - lower,
                "error": compute_standard_errors([model], name)[0],
            }
            records.append(record)
    by_metric = pd.DataFrame(records).dropna().groupby("metric", sort=False)
    true_error = by_metric.estimate.std()
    return pd.DataFrame(
        {
            "coverage": by_metric.covered.mean(),
            "width": by_metric.width.mean() / (2 * 1.96 * true_error),
            "error": by_metric.error.mean() / true_error,
        }
    )


def make_scenarios() -> dict[str, list[Scenario]]:
    """Return the scenarios by family, each with a poor, a fair and a good model."""
    shapes = {f"100 rows and {count}": [((100, count), 1)] for count in MINORITY_COUNTS}
    shapes["4 classes, one of 1 or 4 rows"] = [((20, 20, 20, count), 1) for count in (1, 4)]
    shapes["10 classes of 1 or 3 rows"] = [((count,) * 10, 1) for count in (1, 3)]
    shapes["25 classes of 4 rows"] = [((4,) * 25, 1)]
    shapes["5 classes of 3 groups of 5 rows"] = [((3,) * 5, 5)]
    shapes["20 groups of 5 rows and 1, 4 or 20"] = [((20, count), 5) for count in (1, 4, 20)]
    shapes["1,000 rows and 1,000"] = [((1000, 1000), 1)]
    return {
        name: [
            Scenario(groups, margin, size)
            for groups, size in variants
            for margin in MARGINS.values()
        ]
        for name, variants in shapes.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=400, help="samples of each case")
    parser.add_argument(
        "--differences", action="store_true", help="intervals of two models' difference"
    )
    args = parser.parse_args()
    binary_predictions, _, _ = Scenario((1, 1), margin=1).sample(np.random.default_rng(0))
    metrics = binary_predictions.metric_names
    columns = ["test rows", *metrics, "width / ideal", "standard error / true"]
    print_header("The lowest coverage of a poor, a fair and a good model, %", *columns)
    for name, scenarios in make_scenarios().items():
        results = [simulate(scenario, args.repeats, args.differences) for scenario in scenarios]
        table = pd.concat(results).replace(np.inf, np.nan)
        min_coverage = 100 * table.coverage.groupby("metric").min()
        coverages = [min_coverage.get(metric, "") for metric in metrics]
        # The standard error applies to one model, on independent rows.
        has_errors = not args.differences and scenarios[0].group_size == 1
        print_row(
            name,
            *coverages,
            _format_range(table.width),
            _format_range(table.error) if has_errors else "",
        )


def _format_range(ratios: pd.Series) -> str:
    return f"{ratios.median():.2f} ({ratios.min():.2f} to {ratios.max():,.1f})"


if __name__ == "__main__":
    main()
