"""Benchmark the default search on published splits and on pure noise."""

from pathlib import Path

import numpy as np
import pandas as pd

from experiments.harness import (
    get_temp_dir,
    print_header,
    print_row,
    run_benchmarks,
    run_in_process,
)
from pipeline.artifacts.records.evaluate import MetricValues
from pipeline.artifacts.records.run import TuningResult
from pipeline.artifacts.run_directory import RunDirectory

# Training file, test file, and the test accuracy of SVC at the published C and gamma. Sources:
# Hsu, Chang and Lin, A Practical Guide to Support Vector Classification; Hsu and Lin (2002).
REFERENCES = [
    ("svmguide1", "svmguide1.t", 96.875),
    ("svmguide3", "svmguide3.t", 87.805),
    ("dna.scale", "dna.scale.t", 95.447),
    ("satimage.scale", "satimage.scale.t", 91.3),
    ("letter.scale", "letter.scale.t", 97.96),
    ("shuttle.trn", "shuttle.tst", 99.917),
]
QUICK_REFERENCE_COUNT = 4
NOISE_SHAPES = [(200, 5), (80, 500)]
NOISE_TABLE_COUNT = 32


def measure_published_splits(directory: Path, quick: bool) -> None:
    """Score each split with and without the refinement by Optuna's sampler."""
    print_header(
        "Accuracy, %",
        "data",
        "reference",
        "test",
        "configuration",
        "CV",
        "test, grid only",
        "CV, grid only",
    )
    for train, test, reference in REFERENCES[: QUICK_REFERENCE_COUNT if quick else None]:
        overrides = f"data.test_path={(directory / test).resolve()}", "tune.metric=accuracy"
        default = run_in_process(directory / train, *overrides, "until=evaluate")
        grid_only = run_in_process(directory / train, *overrides, "until=evaluate", "tune.trials=0")
        best = default.load(TuningResult)
        configuration = f"{best.kernel}, {best.scaler}, {best.multiclass}"
        test_score, cv_score = _format_accuracies(default)
        print_row(
            Path(train).stem,
            str(reference),
            test_score,
            configuration,
            cv_score,
            *_format_accuracies(grid_only),
        )


def _format_accuracies(run: RunDirectory) -> tuple[str, str]:
    test = run.load(MetricValues).root["accuracy"]
    return f"{100 * test:.3f}", f"{100 * run.load(TuningResult).score:.3f}"


def measure_noise(directory: Path, quick: bool) -> None:
    """Measure the search's optimistic bias: the true score is 0.5."""
    print_header("Pure noise", "rows x columns", "mean CV score", "its standard error")
    path = get_temp_dir() / "noise.csv"
    for row_count, column_count in NOISE_SHAPES:
        scores = []
        for seed in range(NOISE_TABLE_COUNT):
            rng = np.random.default_rng(seed)
            table = pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x")
            table.assign(y=rng.permutation(np.arange(row_count) % 2)).to_csv(path, index=False)
            scores.append(
                run_in_process(path, "data.target=y", "until=tune").load(TuningResult).score
            )
        error = np.std(scores, ddof=1) / np.sqrt(len(scores))
        print_row(f"{row_count} x {column_count}", f"{np.mean(scores):.3f}", f"{error:.3f}")


if __name__ == "__main__":
    run_benchmarks(__doc__, {"published": measure_published_splits, "noise": measure_noise})
