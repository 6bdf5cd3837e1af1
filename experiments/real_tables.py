"""Compare the default model with CatBoost and LightGBM on identical splits of real tables.

TABLES contains small/ and large/, each with Parquet files whose target column is `target`.
Results are cached in WORK, so an interrupted benchmark resumes. Run `boosted_trees` first.
"""

from functools import partial
from pathlib import Path
from statistics import geometric_mean

from experiments.harness import (
    disable_warnings,
    get_temp_dir,
    print_header,
    print_row,
    run_in_process,
)
from experiments.table_splits import Scores, Split, get_cached_scores, list_tables, parse_args
from pipeline.artifacts.records.evaluate import MetricValues
from pipeline.artifacts.records.run import TuningResult

BASELINES = ("catboost", "lightgbm")
MODELS = ("ours", *BASELINES)
ERROR_OFFSET = 1.005  # The error is this minus the score, so a perfect score has a ratio too.
MIN_ERROR_RATIO = 0.2  # A table with a lower ratio is an outlier, and excluded from the mean.


def score_pipeline(split: Split, cache_dir: Path) -> Scores:
    """Score the default settings. The run directory is kept in `cache_dir`."""
    train, test = (get_temp_dir() / "train.parquet", get_temp_dir() / "test.parquet")
    split.train.to_parquet(train, index=False)
    split.test.to_parquet(test, index=False)
    overrides = "data.target=target", f"data.test_path={test}", "until=evaluate"
    run = run_in_process(train, *overrides, directory=cache_dir / "runs" / split.name)
    metrics, best = run.load(MetricValues).root, run.load(TuningResult)
    configuration = f"{best.kernel}, {best.scaler}"
    return Scores(metrics["balanced_accuracy"], metrics["roc_auc"], configuration)


def _raise_missing_baseline(split: Split) -> Scores:
    raise SystemExit(
        f"A baseline has no score for {split.name}. Run experiments.boosted_trees first."
    )


def compare_models(directory: Path, cache_dir: Path) -> None:
    columns = [f"{model} {metric}" for metric in ("BA", "AUC") for model in MODELS]
    print_header(f"The {directory.name} tables", "table", *columns, "our configuration")
    results = []
    for path in list_tables(directory):
        scores = {
            baseline: get_cached_scores(baseline, _raise_missing_baseline, path, cache_dir)
            for baseline in BASELINES
        }
        scores["ours"] = get_cached_scores(
            "ours", partial(score_pipeline, cache_dir=cache_dir), path, cache_dir
        )
        accuracies = [f"{scores[model].balanced_accuracy:.3f}" for model in MODELS]
        roc_aucs = [f"{scores[model].roc_auc:.3f}" for model in MODELS]
        print_row(path.stem, *accuracies, *roc_aucs, scores["ours"].choice)
        results.append(scores)
    print_row("error relative to CatBoost", *_format_relative_errors(results), "")


def _format_relative_errors(results: list[dict[str, Scores]]) -> list[str]:
    def compute_error_ratio(scores: dict[str, Scores], model: str, metric: str) -> float:
        model_score, baseline_score = (
            getattr(scores[name], metric) for name in (model, "catboost")
        )
        return (ERROR_OFFSET - model_score) / (ERROR_OFFSET - baseline_score)

    included = [
        scores
        for scores in results
        if compute_error_ratio(scores, "ours", "roc_auc") > MIN_ERROR_RATIO
    ]
    return [
        f"{geometric_mean(compute_error_ratio(scores, model, metric) for scores in included):.3f}"
        for metric in ("balanced_accuracy", "roc_auc")
        for model in MODELS
    ]


if __name__ == "__main__":
    disable_warnings()
    args = parse_args(__doc__)
    for size in args.only:
        compare_models(args.tables / size, args.cache_dir)
