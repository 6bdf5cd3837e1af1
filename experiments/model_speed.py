"""Benchmark a trained model: SHAP values, batch prediction, and single-row HTTP latency."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import shap
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.svm import SVC

from experiments.harness import (
    ReferenceData,
    get_temp_dir,
    print_header,
    print_row,
    run_benchmarks,
    run_command,
    run_in_process,
    run_in_subprocess,
    time_call,
)
from pipeline import SVM, load_model
from pipeline.artifacts.records.run import TuningResult
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.explanation.explainer import Explainer
from pipeline.explanation.shap_exact import ExactShapExplainer
from pipeline.utils.parallel import get_thread_count

BASE_OVERRIDES = (
    "tune.metric=accuracy",
    "scale.method=standard",
    "model.multiclass=ovo",
    "until=evaluate",
)
KERNELS = ("rbf", "laplace")

EXPLAINED_ROWS = 64
KERNEL_EXPLAINER_ROWS = 1  # KernelExplainer takes seconds for each.
PREDICTED_ROWS = 100_000
REFERENCE_ROWS = 10_000  # The reference is timed on so many, and its time is extrapolated.
REQUEST_COUNT = 1000
WARM_UP_REQUESTS = 20


@cache
def train_cached(path: Path, kernel: str, *overrides: str) -> RunDirectory:
    return run_in_process(path, *BASE_OVERRIDES, f"model.kernel={kernel}", *overrides)


def fit_reference_svc(run: RunDirectory) -> tuple[SVC, np.ndarray, np.ndarray]:
    """Return `SVC` with the run's C and gamma, the scaled training rows, and the support vectors.

    It is fitted only on the support vectors, which give the same model. With a callable kernel, as
    the Laplace kernel must be, it would otherwise evaluate the kernel on every training row.
    """
    data = ReferenceData.from_run(run)
    best = run.load(TuningResult)
    model = load_model(run.root).model
    X_scaled = model.preprocessor.statistics.scale(data.X, model.scaling)
    svm = SVM(best.C, kernel=best.kernel, gamma=best.gamma).fit(X_scaled, data.y)
    laplace = partial(laplacian_kernel, gamma=best.gamma)
    kernel = laplace if best.kernel == "laplace" else "rbf"
    reference = SVC(C=best.C, kernel=kernel, gamma=best.gamma, cache_size=2000)
    return reference.fit(svm.support_vectors_, data.y[svm.support_]), X_scaled, svm.support_vectors_


def write_generated_table(row_count: int, feature_count: int) -> Path:
    X, y = make_classification(row_count, feature_count, n_informative=8, random_state=row_count)
    path = get_temp_dir() / f"generated_{row_count}x{feature_count}.csv"
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(path, index=False)
    return path


def measure_shap(directory: Path, quick: bool) -> None:
    print_header(
        "SHAP values, one row",
        "data",
        "kernel",
        "features",
        "ours, ms",
        "KernelExplainer, ms",
        "ratio",
        "our error",
        "theirs",
    )
    cancer = get_temp_dir() / "cancer.csv"
    load_breast_cancer(as_frame=True).frame.to_csv(cancer, index=False)
    for kernel in KERNELS:
        _report_shap(cancer, kernel, "data.target=-1")
        if not quick:
            _report_shap(directory / "spambase.data", kernel)


def _report_shap(path: Path, kernel: str, *overrides: str) -> None:
    run = train_cached(path, kernel, *overrides)
    reference, _, support_vectors = fit_reference_svc(run)
    model = load_model(run.root).model
    explainer = Explainer(model)
    X_explained = support_vectors[:EXPLAINED_ROWS]
    explainer.explain(X_explained[:1], np.ones(1, int), 1)
    our_seconds, result = time_call(
        explainer.explain, X_explained, np.ones(len(X_explained), int), get_thread_count()
    )
    kernel_explainer = shap.KernelExplainer(reference.decision_function, model.background)
    reference_seconds, sampled = time_call(
        kernel_explainer.shap_values, X_explained[:KERNEL_EXPLAINER_ROWS], l1_reg=False, silent=True
    )
    # No row can add up to infinity, so the nodes double until the rule is exact.
    exact_explainer = ExactShapExplainer(model.expansion, model.background, explainer.group_indices)
    exact = exact_explainer.compute_values(X_explained, np.full(len(X_explained), np.inf))

    def format_error(values: np.ndarray) -> str:
        expected = exact[: len(values)]
        return f"{np.abs(values - expected).max() / np.abs(expected).max():.0e}"

    our_ms = 1000 * our_seconds / len(X_explained)
    reference_ms = 1000 * reference_seconds / KERNEL_EXPLAINER_ROWS
    errors = format_error(result.values), format_error(sampled)
    print_row(
        path.stem,
        kernel,
        X_explained.shape[1],
        our_ms,
        reference_ms,
        reference_ms / our_ms,
        *errors,
    )


def measure_prediction(directory: Path, quick: bool) -> None:
    print_header(
        f"Predicting {PREDICTED_ROWS:,} rows",
        "data",
        "kernel",
        "support vectors",
        "ours, s",
        "SVC.predict, s",
        "ratio",
        "same labels",
        "the command, s",
    )
    names = ["svmguide1", "satimage.scale", "spambase.data", "magic04.data"]
    for name in names[:1] if quick else names:
        for kernel in KERNELS:
            _report_prediction(directory / name, kernel)


def _report_prediction(path: Path, kernel: str) -> None:
    run = train_cached(path, kernel)
    reference, X_scaled, _ = fit_reference_svc(run)
    predictor = load_model(run.root)
    schema = predictor.model.schema
    indices = np.arange(PREDICTED_ROWS) % len(X_scaled)
    table = pd.DataFrame(ReferenceData.from_run(run).X[indices], columns=schema.numeric_columns)
    predictor.predict(table)
    our_seconds, result = time_call(predictor.predict, table)
    elapsed, y_pred = time_call(reference.predict, X_scaled[indices[:REFERENCE_ROWS]])
    reference_seconds = elapsed * PREDICTED_ROWS / REFERENCE_ROWS
    agreement = np.mean(
        result.prediction[:REFERENCE_ROWS].astype(str) == np.array(schema.classes)[y_pred]
    )
    file = get_temp_dir() / "rows.parquet"
    table.to_parquet(file)
    command_seconds, _ = time_call(
        run_command, "predict", f"model={run.root}", f"input={file}", "output=scored.csv"
    )
    print_row(
        path.stem,
        kernel,
        len(reference.support_),
        our_seconds,
        reference_seconds,
        reference_seconds / our_seconds,
        f"{agreement:.4f}",
        command_seconds,
    )


def measure_serving(directory: Path, quick: bool) -> None:
    print_header(
        "One row over HTTP, from a 10,000-row model",
        "features",
        "median, ms",
        "99th percentile, ms",
    )
    for feature_count in [20] if quick else [20, 100]:
        path = write_generated_table(12_500, feature_count)
        run_in_subprocess(
            path, "data.target=y", "until=evaluate", "tracking.register=m", "tracking.alias=a"
        )
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        serve = f"-m mlflow models serve -m models:/m@a --env-manager local -h 127.0.0.1 -p {port}"
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        }
        server = psutil.Popen(
            [sys.executable, *serve.split()],
            cwd=get_temp_dir(),
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            records = pd.read_csv(path, nrows=REQUEST_COUNT).drop(columns="y").to_dict("records")
            connection = _wait_for_connection(port)
            elapsed = [1000 * time_call(_send_request, connection, record)[0] for record in records]
            elapsed = elapsed[WARM_UP_REQUESTS:]
            print_row(feature_count, float(np.median(elapsed)), float(np.quantile(elapsed, 0.99)))
        finally:
            for process in [*server.children(recursive=True), server]:
                process.kill()


def _wait_for_connection(port: int) -> http.client.HTTPConnection:
    for _ in range(120):
        with suppress(OSError):
            connection = http.client.HTTPConnection("127.0.0.1", port)
            connection.connect()
            return connection
        time.sleep(0.5)
    raise TimeoutError("The model server did not start.")


def _send_request(connection: http.client.HTTPConnection, record: dict[str, float]) -> object:
    body = json.dumps({"dataframe_records": [record]}).encode()
    connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
    return json.load(connection.getresponse())["predictions"]


if __name__ == "__main__":
    benchmarks = {
        "shapley": measure_shap,
        "scoring": measure_prediction,
        "serving": measure_serving,
    }
    run_benchmarks(__doc__, benchmarks)
