"""Prediction latency and throughput, by the wall clock, on rows that are already parsed."""

import time

import numpy as np

from pipeline.artifacts.records.evaluate import CheckResult, Latency
from pipeline.data.schema import FeatureTable
from pipeline.diagnostics.check_inputs import make_check_result
from pipeline.model.model import Model
from pipeline.utils.arrays import Array, get_evenly_spaced_indices

_MAX_CALLS = 200  # Enough for a 99th percentile.
_MIN_CALLS = 10  # Enough for a median, if the time limit is exceeded.
_TIME_LIMIT_SECONDS = 0.5
_BATCH_SIZE = 1000


def measure_latency(model: Model, features: FeatureTable, thread_count: int) -> Latency:
    """Time the prediction of single rows and of one batch."""

    def time_prediction(indices: Array) -> float:
        batch = features.take(indices)
        start = time.perf_counter()
        decision_values = model.decision_function(batch, thread_count)
        model.output.predict(decision_values)
        model.output.predict_proba(decision_values)
        return time.perf_counter() - start

    time_prediction(np.array([0]))  # Warm up the caches.
    durations: list[float] = []
    for call in range(_MAX_CALLS):
        if call >= _MIN_CALLS and sum(durations) > _TIME_LIMIT_SECONDS:
            break
        durations.append(time_prediction(np.array([call % len(features)])))
    batch_indices = np.resize(get_evenly_spaced_indices(len(features), _BATCH_SIZE), _BATCH_SIZE)
    return Latency(
        median_ms=1000 * float(np.median(durations)),
        p99_ms=1000 * float(np.quantile(durations, 0.99)),
        rows_per_second=_BATCH_SIZE / time_prediction(batch_indices),
    )


def check_latency(latency: Latency, budget_ms: float, solver: str) -> CheckResult:
    prefix = "Predict" if solver == "linear" else "Try model.solver=linear, or predict"
    return make_check_result(
        latency.p99_ms > budget_ms,
        failed_title="Prediction latency exceeds the budget",
        passed_title="Prediction latency is within the budget",
        evidence=f"The 99th percentile for one row is {latency.p99_ms:.2g} ms, and "
        f"evaluate.latency_ms is {budget_ms:g}.",
        advice=f"{prefix} in batches.",
    )
