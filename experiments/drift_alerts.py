"""Simulate how often `monitor` raises an alert, with and without a distribution shift.

Each repetition draws new training, test and production rows. A noisy signal stands in for a model's
decision values, so that thousands of repetitions take seconds.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtri

from pipeline.config.schema import DataSettings
from pipeline.data.column_types import CategoricalColumn
from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import FeatureTable, Schema
from pipeline.data.target import Target
from pipeline.metrics.classification import ClassificationPredictions
from pipeline.metrics.summary import summarize_predictions
from pipeline.model.reference_profile import HoldoutMetrics, build_reference_profile
from pipeline.monitoring.accumulator import ReservoirSample, compute_histograms
from pipeline.monitoring.drift import compute_column_drift
from pipeline.monitoring.performance import compare_performance
from pipeline.preprocessing.preprocessor import Preprocessor
from pipeline.utils.arrays import Array

METRIC = "balanced_accuracy"
DISTRIBUTION_COUNT = 5  # Normal, log-normal, Bernoulli, Poisson, and uniform with missing values.
COSTS = np.array([1.0, 5.0])


@dataclass(frozen=True)
class Scenario:
    train_row_count: int
    production_row_count: int
    column_count: int
    group_size: int = 1  # Rows of a group share most of their first column.
    shift: float = 0.0  # Of the first column in production, in standard deviations.


def draw_rows(rng: np.random.Generator, row_count: int, scenario: Scenario) -> LabeledData:
    """Draw numeric columns of each distribution, and a low- and a high-cardinality category."""
    shape = (row_count, max(1, scenario.column_count // DISTRIBUTION_COUNT))
    groups = np.arange(row_count) // scenario.group_size
    group_effects = rng.normal(size=groups[-1] + 1)[groups]
    normal = rng.normal(size=shape)
    normal[:, 0] = 0.95 * group_effects + 0.3 * normal[:, 0]
    incomplete = np.where(rng.random(shape) < 0.1, np.nan, rng.random(shape))
    others = [rng.lognormal(0, 2, shape), rng.random(shape) < 0.02, rng.poisson(1, shape)]
    numeric = np.hstack([normal, *others, incomplete])
    categorical = {
        "few": _make_categorical(rng.integers(0, 4, row_count)),
        "many": _make_categorical(rng.zipf(1.3, row_count)),
    }
    y = (rng.random(row_count) < 0.2).astype(np.int64)
    return LabeledData(
        FeatureTable(numeric, categorical),
        Target.from_class_indices(y),
        np.arange(row_count),
        groups,
    )


def has_alert(rng: np.random.Generator, scenario: Scenario) -> bool:
    """Return whether one simulated production file raises a drift alert."""
    training = draw_rows(rng, scenario.train_row_count, scenario)
    column_types = {str(index): "numeric" for index in range(training.features.numeric.shape[1])}
    schema = Schema(
        column_types | dict.fromkeys(training.features.categorical, "category"), "y", ["no", "yes"]
    )
    preprocessor = Preprocessor.fit(training.features, training.row_numbers, schema, kmer=0)
    test = draw_rows(rng, scenario.train_row_count // 4, scenario)
    test_predictions = _simulate_predictions(rng, test.target.values)
    baseline = HoldoutMetrics(METRIC, {}, {})
    reference = build_reference_profile(
        preprocessor, training, test_predictions, test.groups, baseline, DataSettings()
    )

    production = draw_rows(rng, scenario.production_row_count, scenario)
    production.features.numeric[:, 0] += scenario.shift
    predictions = _simulate_predictions(rng, production.target.values)
    histograms = compute_histograms(reference, preprocessor, production.features, predictions)
    columns, prediction_drifts = compute_column_drift(schema, preprocessor, reference, histograms)
    return any(drift.alert for drift in columns + prediction_drifts)


def compute_alert_rate(scenario: Scenario, repeat_count: int) -> float:
    rng = np.random.default_rng(0)
    return float(np.mean([has_alert(rng, scenario) for _ in range(repeat_count)]))


def _make_categorical(draws: Array) -> CategoricalColumn:
    values, codes = np.unique(draws, return_inverse=True)
    return CategoricalColumn(codes, [f"category {value}" for value in values])


def _simulate_predictions(
    rng: np.random.Generator, y: Array, roc_auc: float = 0.92
) -> ClassificationPredictions:
    score = np.sqrt(2) * ndtri(roc_auc) * (y - 0.5) + rng.normal(size=len(y))
    return ClassificationPredictions(
        y, (score > 0).astype(np.int64), np.column_stack([-score, score])
    )


def compute_performance_rates(
    test_row_count: int, production_row_count: int, roc_auc: float, loss: float, repeat_count: int
) -> tuple[float, float]:
    """Return how often a `loss` of ROC AUC raises an alert, and how often it is inconclusive."""
    rng = np.random.default_rng(0)

    def draw_predictions(row_count: int, roc_auc: float) -> tuple[ClassificationPredictions, Array]:
        y = (rng.random(row_count) < 0.2).astype(np.int64)
        predictions = _simulate_predictions(rng, y, roc_auc)
        return predictions, expit(predictions.y_score)

    outcomes = []
    for seed in range(repeat_count):
        test = summarize_predictions(
            *draw_predictions(test_row_count, roc_auc), np.arange(test_row_count), seed, COSTS
        )
        sample = ReservoirSample(problem_count=1)
        sample.add(*draw_predictions(production_row_count, roc_auc - loss))
        result = compare_performance(
            sample, HoldoutMetrics(METRIC, test.scores, test.intervals), test_row_count, COSTS
        )
        outcomes.append([bool(result.alerts), result.is_underpowered and not result.alerts])
    return tuple(np.mean(outcomes, axis=0))


if __name__ == "__main__":
    print(
        "| training rows | production rows | columns | rows in a group | shift | files | alerts |"
    )
    print("| --- " * 7 + "|")
    for scenario, repeat_count in (
        (Scenario(800, 200, 10), 200),
        (Scenario(100, 200, 10), 200),
        (Scenario(8000, 200, 10), 100),
        (Scenario(800, 200, 1000), 60),
        (Scenario(800, 2000, 10, group_size=20), 100),
        (Scenario(100, 5000, 1000), 40),
        (Scenario(800, 200_000, 10), 20),
        (Scenario(800, 100, 10, shift=0.5), 50),
        (Scenario(800, 200, 10, shift=0.5), 50),
        (Scenario(800, 2000, 10, shift=0.5), 50),
    ):
        cells = [*vars(scenario).values(), repeat_count]
        text = " | ".join(f"{cell:,}" for cell in cells)
        print(f"| {text} | {compute_alert_rate(scenario, repeat_count):.1%} |", flush=True)

    print("\n| test rows | production rows | ROC AUC | loss | files | alerts | inconclusive |")
    print("| --- " * 7 + "|")
    for arguments in (
        (1000, 1000, 0.9, 0.1, 100),
        (1000, 1000, 0.9, 0, 100),
        (1000, 1000, 0.8, 0.1, 100),
        (200, 1000, 0.9, 0.1, 100),
        (200, 1000, 0.9, 0, 100),
        (60, 200, 0.97, 0, 100),
        (200, 15, 0.97, 0, 100),
    ):
        rates = [f"{rate:.1%}" for rate in compute_performance_rates(*arguments)]
        print(f"| {' | '.join([*(f'{cell:,}' for cell in arguments), *rates])} |", flush=True)
