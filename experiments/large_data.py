"""Benchmark full runs on large data against the usual scikit-learn approximations.

`--only` takes inputs, such as `500000x50`. Adding `peers` also runs their baselines.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC

from experiments.harness import (
    get_temp_dir,
    parse_args,
    print_header,
    print_row,
    run_in_subprocess,
    time_call,
)
from pipeline.artifacts.layout import STAGES_WITH_REPORT, Artifact
from pipeline.artifacts.records.evaluate import FitSummary, MetricValues
from pipeline.artifacts.records.run import TuningResult
from pipeline.artifacts.run_directory import RunDirectory

COLUMNS = ("input", "seconds", "peak GB", "solver", "rows in the model")
PUBLIC_FILES = ("shuttle.trn", "Skin_NonSkin.txt", "a9a", "adult.data")
VALIDATION_ROWS = 5000  # The last training rows, on which a baseline's candidates are compared.
TEST_ROWS = 20_000  # For a baseline. They estimate a score to about 0.0025.
VOCABULARY_SIZE = 20_000
WORDS_PER_TEXT = 12


@dataclass(frozen=True)
class Baseline:
    """The best of `models` on `tuning_row_count` rows, refitted on `row_count` rows."""

    name: str
    models: list[Any]
    tuning_row_count: int
    row_count: int


@dataclass(frozen=True)
class Case:
    """A generated table with the target column y."""

    file: str
    make_table: Callable[[], pd.DataFrame]
    baselines: tuple[Baseline, ...] = ()
    is_quick: bool = False


def make_clusters(row_count: int, feature_count: int, dtype: type = np.float64) -> pd.DataFrame:
    """Generate two classes of four clusters each, with 15 informative features."""
    X, y = make_classification(
        row_count,
        feature_count,
        n_informative=15,
        n_clusters_per_class=4,
        flip_y=0.02,
        random_state=0,
    )
    return pd.DataFrame(X.astype(dtype, copy=False)).add_prefix("x").assign(y=y)


def make_texts(row_count: int) -> pd.DataFrame:
    """Generate Zipf-distributed words. The target is the sign of a noisy sum of word weights."""
    rng = np.random.default_rng(0)
    frequencies = 1 / (10 + np.arange(VOCABULARY_SIZE))
    word_ids = rng.choice(
        VOCABULARY_SIZE, (row_count, WORDS_PER_TEXT), p=frequencies / frequencies.sum()
    )
    weights = rng.normal(size=VOCABULARY_SIZE)
    y = weights[word_ids].sum(axis=1) + rng.normal(size=row_count) > 0
    documents = [" ".join(f"w{word}" for word in text_ids) for text_ids in word_ids]
    return pd.DataFrame({"text": documents, "y": y})


def _make_kernel_baselines() -> tuple[Baseline, ...]:
    """Return baselines without a scaler: the generated columns share a unit."""
    exact = [
        SVC(C=C, gamma=gamma, cache_size=2000)
        for C in (1, 4, 16)
        for gamma in (0.002, 0.005, 0.012)
    ]
    approximate = [
        make_pipeline(Nystroem(gamma=gamma, n_components=1000, random_state=0), LinearSVC(C=C))
        for C in (1, 10)
        for gamma in (0.0005, 0.002, 0.005)
    ]
    return (
        Baseline("SVC on a sample", exact, tuning_row_count=10_000, row_count=20_000),
        Baseline(
            "Nystroem(1000) and LinearSVC", approximate, tuning_row_count=10_000, row_count=100_000
        ),
    )


def _make_linear_baselines(steps: list[Any], C_values: list[float]) -> tuple[Baseline, ...]:
    models = [make_pipeline(*steps, LinearSVC(C=C)) for C in C_values]
    return (Baseline("LinearSVC", models, tuning_row_count=75_000, row_count=100_000),)


def _get_text_column(table: pd.DataFrame) -> pd.Series:
    return table.text


INPUTS = {
    "5000x50": Case("5000x50.parquet", partial(make_clusters, 5000, 50), is_quick=True),
    "50000x50": Case("50000x50.parquet", partial(make_clusters, 50_000, 50), is_quick=True),
    "500000x50": Case(
        "500000x50.parquet", partial(make_clusters, 500_000, 50), _make_kernel_baselines()
    ),
    "500000x50.csv": Case("500000x50.csv", partial(make_clusters, 500_000, 50)),
    "100000x1000": Case(
        "100000x1000.parquet",
        partial(make_clusters, 100_000, 1000),
        _make_linear_baselines([StandardScaler()], [1e-4, 1e-2]),
    ),
    "texts": Case(
        "100000_texts.csv",
        partial(make_texts, 100_000),
        _make_linear_baselines(
            [FunctionTransformer(_get_text_column), TfidfVectorizer()], [0.1, 0.3, 1, 3]
        ),
    ),
    "500000x1000": Case("500000x1000.parquet", partial(make_clusters, 500_000, 1000, np.float32)),
}


def measure_generated_data(inputs: list[Case], with_baselines: bool) -> None:
    """Print a row per input and baseline, then the timings of each input's stages."""
    print_header("Generated data", *COLUMNS, "test score")
    runs = {}
    for case in inputs:
        seconds, run = time_call(run_in_subprocess, write_input(case), "data.target=y")
        _report_run(case.file, seconds, run, run.load(MetricValues).root["balanced_accuracy"])
        runs[case.file] = run
        if with_baselines:
            for baseline in case.baselines:
                _report_baseline(baseline, run, case.make_table())
    print_header("Seconds by stage, and the peak GB up to its end", "input", *STAGES_WITH_REPORT)
    for file, run in runs.items():
        print_row(
            file,
            *(
                f"{timings.seconds:.1f} ({timings.peak_gb:.1f})"
                for timings in map(run.load_timings, STAGES_WITH_REPORT)
            ),
        )


def measure_public_data(directory: Path, quick: bool) -> None:
    """Run the large public files, with the metric for which results are published."""
    print_header("Public data, with tune.metric=accuracy", *COLUMNS, "CV accuracy")
    for name in PUBLIC_FILES[:1] if quick else PUBLIC_FILES:
        seconds, run = time_call(run_in_subprocess, directory / name, "tune.metric=accuracy")
        _report_run(name, seconds, run, run.load(TuningResult).score)


def write_input(case: Case) -> Path:
    """Write the input to the temporary directory, and return its path."""
    path = get_temp_dir() / case.file
    if path.suffix == ".parquet":
        case.make_table().to_parquet(path)
    else:
        case.make_table().to_csv(path, index=False)
    return path


def _report_run(name: str, seconds: float, run: RunDirectory, score: float) -> None:
    peak_gb = run.load_timings("report").peak_gb
    solver = run.load(TuningResult).solver
    row_count = run.load(FitSummary).row_count
    print_row(name, seconds, peak_gb, solver, f"{row_count:,}", f"{score:.4f}")


def _report_baseline(baseline: Baseline, run: RunDirectory, table: pd.DataFrame) -> None:
    """Score a baseline on the run's split. Its time includes model selection."""
    split = run.read_table(Artifact.ROWS)
    train = table.iloc[split.row[split.part == "train"]]
    test = table.iloc[split.row[split.part == "test"]]

    def score_candidate(model: Any) -> float:
        return _fit_and_score(model, train[: baseline.tuning_row_count], train[-VALIDATION_ROWS:])

    tuning_seconds, best = time_call(max, baseline.models, key=score_candidate)
    train = train[: baseline.row_count]
    fit_seconds, score = time_call(_fit_and_score, best, train, test[:TEST_ROWS])
    print_row(
        baseline.name, tuning_seconds + fit_seconds, "", "", f"{len(train):,}", f"{score:.4f}"
    )


def _fit_and_score(model: Any, train: pd.DataFrame, test: pd.DataFrame) -> float:
    model.fit(train.drop(columns="y"), train.y)
    return balanced_accuracy_score(test.y, model.predict(test.drop(columns="y")))


def main() -> None:
    args = parse_args(__doc__, [*INPUTS, "peers", "public"])
    selected = [case for name, case in INPUTS.items() if name in args.only]
    if args.quick:
        selected = [case for case in selected if case.is_quick]
    if selected:
        measure_generated_data(selected, with_baselines="peers" in args.only)
    if "public" in args.only:
        measure_public_data(args.data, args.quick)


if __name__ == "__main__":
    main()
