"""Benchmark the search and the solver against scikit-learn and Optuna, on equal folds and cores."""

import subprocess
import sys
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any
from unittest.mock import patch

import numpy as np
import optuna
import pandas as pd
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_digits, make_classification
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from experiments.harness import (
    CHECKOUT,
    ReferenceData,
    get_temp_dir,
    parse_args,
    print_header,
    print_row,
    run_in_process,
    time_call,
)
from pipeline import SVMCV
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.run import SplitSummary, TuningResult
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.cross_validation import fold_job
from pipeline.utils.parallel import get_thread_count

SMALL_FILES = ["svmguide1", "dna.scale", "satimage.scale", "spambase.data", "phoneme.csv"]
LARGE_FILES = ["magic04.data", "letter.scale"]  # The reference is timed on one fold of these.
C_VALUES = [2.0**k for k in range(-3, 10, 2)]
FOLD_COUNT = 5
TPE_TRIALS = 50
REFERENCE_TOLERANCE = SVC().tol
REFERENCE_CACHE_MB = 2000
FIT_ROW_COUNTS = [800, 2000, 5000, 20_000]
LARGE_FIT_ROWS = 100_000
TUNE_ONLY = ("until=tune", "tune.metric=accuracy")
GRID = {
    "tune": "grid",
    "scale.method": "standard",
    "model.kernel": "rbf",
    "model.multiclass": "ovo",
}
FIT_TIMING_SCRIPT = """
import sys, time
from sklearn.datasets import make_classification
from sklearn.svm import SVC
from pipeline import SVM
X, y = make_classification(int(sys.argv[1]), 20, n_informative=8, random_state=0)
for model in SVM(), SVM(), SVC(cache_size=int(sys.argv[2])):
    started = time.perf_counter()
    model.fit(X, y)
    print(time.perf_counter() - started)
"""


def make_svc(**settings: Any) -> SVC:
    return SVC(cache_size=REFERENCE_CACHE_MB, break_ties=True, **settings)


def add_scaler(model: Any) -> Pipeline:
    return Pipeline([("scaler", StandardScaler()), ("model", model)])


def get_seconds(run: RunDirectory, stage: str = "tune") -> float:
    return run.load_timings(stage).seconds


def run_tuning(path: Path, *overrides: str) -> RunDirectory:
    if path.suffix == ".parquet":
        overrides += ("data.target=y",)
    return run_in_process(path, *TUNE_ONLY, *overrides)


@cache
def get_gamma_values(path: Path) -> list[float]:
    feature_count = len(run_tuning(path, "until=split").load(SplitSummary).column_types)
    return [2.0**k / feature_count for k in range(-6, 3, 2)]


def run_grid_search(path: Path, changes: dict[str, Any] | None = None) -> RunDirectory:
    settings = GRID | {"tune.C": C_VALUES, "tune.gamma": get_gamma_values(path)} | (changes or {})
    return run_tuning(path, *(f"{key}={value}" for key, value in settings.items()))


def run_reference_grid_search(
    run: RunDirectory, reference: Any, prefix: str, fold_count: int = FOLD_COUNT
) -> tuple[float, str]:
    """Return GridSearchCV's time for all folds, and the largest score difference from ours."""
    data = ReferenceData.from_run(run)
    trials = run.read_table(Artifact.TRIALS)
    grid_points = trials[["C", "gamma"]].dropna(axis=1).to_dict("records")
    param_grid = [
        {prefix + name: [value] for name, value in grid_point.items()} for grid_point in grid_points
    ]
    search = GridSearchCV(reference, param_grid, cv=data.folds[:fold_count], n_jobs=-1, refit=False)
    X = data.X if isinstance(data.X, np.ndarray) else _cast_indices_to_int32(data.X)
    elapsed, _ = time_call(search.fit, X, data.y)
    our_scores = trials[[f"fold_{fold}" for fold in range(fold_count)]].mean(axis=1)
    difference = np.abs(our_scores - search.cv_results_["mean_test_score"]).max()
    return elapsed * FOLD_COUNT / fold_count, f"{difference:.4f}"


def _cast_indices_to_int32(X: Any) -> Any:
    return sparse.csr_matrix((X.data, X.indices.astype("i4"), X.indptr.astype("i4")), X.shape)


def run_reference_search(data: ReferenceData) -> tuple[float, dict[str, float]]:
    """Run TPE on one fold and core. Return its time, scaled to all folds, and its best params."""

    def evaluate_trial(trial: optuna.Trial) -> float:
        C = trial.suggest_float("C", 2**-5, 2**15, log=True)
        gamma = trial.suggest_float("gamma", 2**-15, 2**3, log=True)
        model = add_scaler(make_svc(C=C, gamma=gamma))
        return cross_val_score(model, data.X, data.y, cv=data.folds[:1]).mean()

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    elapsed, _ = time_call(study.optimize, evaluate_trial, TPE_TRIALS)
    return elapsed * FOLD_COUNT, study.best_params


def measure_grid(paths: list[Path]) -> None:
    columns = [
        "ours, s",
        "GridSearchCV, s",
        "ratio",
        "at its tolerance",
        "largest score difference",
    ]
    print_header("A grid of 35 points", "data", *columns)
    ratios = []
    equal_ratios = []
    for path in paths:
        run = run_grid_search(path)
        with patch.object(fold_job, "MAX_VALIDATION_TOLERANCE", REFERENCE_TOLERANCE):
            equal_tolerance_run = run_grid_search(path)
        is_large = path.name in LARGE_FILES
        reference_seconds, difference = run_reference_grid_search(
            run, add_scaler(make_svc()), "model__", 1 if is_large else FOLD_COUNT
        )
        ratios.append(reference_seconds / get_seconds(run))
        equal_ratios.append(reference_seconds / get_seconds(equal_tolerance_run))
        name = f"{path.stem}*" if is_large else path.stem
        print_row(
            name, get_seconds(run), reference_seconds, ratios[-1], equal_ratios[-1], difference
        )
    print_row("geometric mean", "", "", geometric_mean(ratios), geometric_mean(equal_ratios), "")


def measure_search(paths: list[Path]) -> None:
    columns = ["scale and tune, s", "TPE on SVC, s", "ratio", "our score", "theirs"]
    print_header("The default search", "data", *columns)
    runs = [run_tuning(path) for path in paths]
    tables = [ReferenceData.from_run(run) for run in runs]
    reference_results = Parallel(n_jobs=-1)(delayed(run_reference_search)(data) for data in tables)
    ratios = []
    for path, run, data, (cpu_seconds, best_params) in zip(
        paths, runs, tables, reference_results, strict=True
    ):
        ours = get_seconds(run, "scale") + get_seconds(run)
        reference_seconds = cpu_seconds / get_thread_count()
        ratios.append(reference_seconds / ours)
        scores = cross_val_score(
            add_scaler(make_svc(**best_params)), data.X, data.y, cv=data.folds, n_jobs=-1
        )
        our_score = run.load(TuningResult).score
        print_row(
            path.stem,
            ours,
            reference_seconds,
            ratios[-1],
            f"{our_score:.4f}",
            f"{scores.mean():.4f}",
        )
    print_row("geometric mean", "", "", geometric_mean(ratios), "", "")


def measure_parallelism(paths: list[Path]) -> None:
    print_header(
        "Two jobs against one, on the grid", "data", "one, s", "two, s", "ratio", "same trials"
    )
    for path in paths:
        one = run_grid_search(path, {"compute.jobs": 1})
        two = run_grid_search(path, {"compute.jobs": 2})
        is_identical = one.read_file_hashes("tune") == two.read_file_hashes("tune")
        print_row(
            path.stem,
            get_seconds(one),
            get_seconds(two),
            get_seconds(one) / get_seconds(two),
            is_identical,
        )


def measure_estimator(paths: list[Path]) -> None:
    columns = ["SVMCV, s", "GridSearchCV, s", "ratio", "best score difference"]
    print_header("The grid and its refit, from Python", "data", *columns)
    for path in paths:
        data = ReferenceData.from_run(run_tuning(path, "until=split"))
        X = StandardScaler().fit_transform(data.X)
        ours = SVMCV(C_VALUES, get_gamma_values(path), data.folds, n_jobs=-1)
        reference = GridSearchCV(
            make_svc(), {"C": C_VALUES, "gamma": get_gamma_values(path)}, cv=data.folds, n_jobs=-1
        )
        our_seconds, _ = time_call(ours.fit, X, data.y)
        reference_seconds, _ = time_call(reference.fit, X, data.y)
        difference = f"{abs(ours.best_score_ - reference.best_score_):.4f}"
        print_row(
            path.stem, our_seconds, reference_seconds, reference_seconds / our_seconds, difference
        )


def measure_fit(sizes: list[int]) -> None:
    columns = ["first SVM.fit, s", "a later one, s", "SVC.fit, s", "ratio, first", "ratio, later"]
    print_header("One fit on one thread, 20 features", "rows", *columns)
    for row_count in sizes:
        argv = [sys.executable, "-c", FIT_TIMING_SCRIPT, str(row_count), str(REFERENCE_CACHE_MB)]
        cold, warm, reference_seconds = map(
            float, subprocess.check_output(argv, cwd=CHECKOUT).split()
        )
        print_row(
            f"{row_count:,}",
            cold,
            warm,
            reference_seconds,
            reference_seconds / cold,
            reference_seconds / warm,
        )


@dataclass(frozen=True)
class Case:
    path: Path
    reference: Any
    settings: dict[str, Any] = field(default_factory=dict)
    prefix: str = "model__"  # Of C and gamma among the reference's parameters.
    fold_count: int = FOLD_COUNT  # On which the reference is timed.


def measure_other_models(directory: Path) -> None:
    columns = ["ours, s", "scikit-learn, s", "ratio", "largest score difference"]
    print_header("Other models and shapes, on 12 grid points", "case", *columns)
    for name, case in _make_cases(directory).items():
        grid_points = {"tune.C": C_VALUES[:4], "tune.gamma": get_gamma_values(case.path)[1:4]}
        run = run_grid_search(case.path, grid_points | case.settings)
        reference_seconds, difference = run_reference_grid_search(
            run, case.reference, case.prefix, case.fold_count
        )
        print_row(
            name,
            get_seconds(run),
            reference_seconds,
            reference_seconds / get_seconds(run),
            difference,
        )


def _make_cases(directory: Path) -> dict[str, Case]:
    spam = directory / "spambase.data"
    satimage = directory / "satimage.scale"
    tiny = _write_parquet("tiny", *make_classification(200, 10, random_state=0))
    many = _write_parquet("many", *_make_multiclass_data(200, row_count=2500))
    poly = {"model.kernel": "poly", "model.degree": 3, "model.coef0": 1}
    balanced = {"model.class_weight": "balanced"}
    make_ovr_case = partial(
        Case,
        reference=add_scaler(OneVsRestClassifier(make_svc())),
        settings={"model.multiclass": "ovr"},
        prefix="model__estimator__",
        fold_count=1,
    )
    return {
        "linear kernel": Case(
            spam, add_scaler(make_svc(kernel="linear")), {"model.kernel": "linear"}
        ),
        "polynomial kernel": Case(satimage, add_scaler(make_svc(kernel="poly", coef0=1)), poly),
        "one-vs-rest*": make_ovr_case(satimage),
        "class weights": Case(spam, add_scaler(make_svc(class_weight="balanced")), balanced),
        "200 rows": Case(tiny, add_scaler(make_svc())),
        "7,129 features": Case(directory / "leukemia.csv", add_scaler(make_svc())),
        "200 classes, one-vs-rest*": make_ovr_case(many),
        "sparse*": Case(
            _write_sparse_file(), make_svc(), {"scale.method": "none"}, prefix="", fold_count=1
        ),
    }


def _make_multiclass_data(class_count: int, row_count: int) -> tuple[Any, Any]:
    return make_classification(
        row_count, 16, n_informative=12, n_classes=class_count, random_state=0
    )


def _write_parquet(name: str, X: Any, y: Any) -> Path:
    path = get_temp_dir() / f"{name}.parquet"
    pd.DataFrame(X).add_prefix("x").assign(y=[f"class {label}" for label in y]).to_parquet(path)
    return path


def _write_sparse_file() -> Path:
    path = get_temp_dir() / "sparse.txt"
    X = 10 * sparse.random(1500, 5000, 0.01, "csr", random_state=0)
    dump_svmlight_file(X, X @ np.random.default_rng(0).normal(size=5000) > 0, str(path))
    return path


def main() -> None:
    names = ["grid", "search", "jobs", "estimator", "fit", "others", "large_search", "large_fit"]
    args = parse_args(__doc__, names)
    digits = _write_parquet("digits", *load_digits(return_X_y=True))
    ten_classes = _write_parquet("ten_classes", *_make_multiclass_data(10, row_count=5000))
    small = [*(args.data / name for name in SMALL_FILES), ten_classes, digits]
    large = [args.data / name for name in LARGE_FILES]
    quickest = [small[0], digits]
    all_paths = quickest if args.quick else small + large
    benchmarks = {
        "grid": partial(measure_grid, all_paths),
        "search": partial(measure_search, quickest if args.quick else small),
        "jobs": partial(measure_parallelism, all_paths),
        "estimator": partial(measure_estimator, quickest),
        "fit": partial(measure_fit, FIT_ROW_COUNTS[:1] if args.quick else FIT_ROW_COUNTS),
    }
    if not args.quick:
        benchmarks["others"] = partial(measure_other_models, args.data)
        benchmarks["large_search"] = partial(measure_search, large)
        benchmarks["large_fit"] = partial(measure_fit, [LARGE_FIT_ROWS])
    Parallel(n_jobs=-1)(
        delayed(make_svc)() for _ in range(8)
    )  # Starts the workers before any timing.
    for name, benchmark in benchmarks.items():
        if name in args.only:
            benchmark()


if __name__ == "__main__":
    main()
