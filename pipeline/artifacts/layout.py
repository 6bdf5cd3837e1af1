"""The names of the stages and files of a run directory."""

from enum import StrEnum

from pipeline.utils.errors import InputError

FORMAT_VERSION = 3  # Written by this release, which also reads all earlier formats.
STAGES = ("split", "scale", "tune", "evaluate", "explain")
STAGES_WITH_REPORT = (*STAGES, "report")
# Has each stage's file hashes in MLflow's copy of a run directory, which omits hidden files.
LOGGED_FILE_HASHES = "hashes.json"


class Artifact(StrEnum):
    """A file, by its path relative to the run directory."""

    PARAMS = "params.yaml"
    MANIFEST = "manifest.json"

    SUMMARY = "split/summary.json"
    ROWS = "split/rows.csv"
    SCHEMA = "split/schema.json"
    TRAIN = "split/train.json"
    TEST = "split/test.json"

    PREPROCESSORS = "scale/preprocessors.json"

    TRIALS = "tune/trials.csv"
    BEST = "tune/best.json"
    BEST_TRIAL = "tune/best_trial.json"
    SOLVERS = "tune/solvers.csv"

    MODEL = "evaluate/model/model.json"
    SUPPORT = "evaluate/support.json"
    FIT = "evaluate/fit.json"
    METRICS = "evaluate/metrics.json"
    INTERVALS = "evaluate/intervals.json"
    DUMMY_METRICS = "evaluate/dummy_metrics.json"
    PREDICTIONS = "evaluate/predictions.csv"
    CLASSES = "evaluate/classes.csv"
    CONFUSION = "evaluate/confusion.json"
    CURVES = "evaluate/curves.csv"
    LEARNING_CURVE = "evaluate/learning_curve.csv"
    MULTICLASS = "evaluate/multiclass.csv"
    MULTICLASS_DIFFERENCE = "evaluate/multiclass_gap.json"
    BASELINES = "evaluate/baselines.csv"
    NESTED = "evaluate/nested.json"
    ABLATION = "evaluate/stress.json"
    SUSPECT_LABELS = "evaluate/suspect_labels.csv"
    CHECKS = "evaluate/checks.json"
    VERDICT = "evaluate/verdict.json"
    SUBGROUPS = "evaluate/by.csv"
    THRESHOLDS = "evaluate/cuts.csv"
    PERIODS = "evaluate/periods.csv"
    COVERAGE = "evaluate/coverage.csv"
    DECISION = "evaluate/decision.json"
    OVERLAP = "evaluate/overlap.json"
    SELECTED_COLUMNS = "evaluate/selected_columns.csv"
    LEARNED_COLUMNS = "evaluate/learned_columns.json"

    SHAP = "explain/shap.csv"
    IMPORTANCE = "explain/importance.csv"
    TOP_FEATURES = "explain/leading.json"
    PARTIAL_DEPENDENCE = "explain/partial_dependence.json"
    SHAP_METHOD = "explain/method.json"
    BACKGROUND = "explain/background.csv"
    CLUSTERS = "explain/clusters.json"
    SUPPORT_VECTORS = "explain/support_vectors.csv"
    MARGINS = "explain/margins.csv"
    WEIGHTS = "explain/weights.csv"
    BOUNDARY = "explain/boundary.json"

    REPORT = "report/index.html"


def get_file_hashes_path(stage: str) -> str:
    """Return the path of the file that lists a stage's files and their hashes."""
    return f"{stage}/.files.json"


def get_failures_path(stage: str) -> str:
    """Return the path of the file that has the errors of a stage's skipped steps."""
    return f"{stage}/failures.json"


def get_tracebacks_path(stage: str) -> str:
    """Return the path of the file that has the tracebacks of those errors."""
    return f"{stage}/tracebacks.txt"


def get_timings_path(stage: str) -> str:
    """Return the path of a stage's timings, which are kept apart from its reproducible files."""
    return f"timings/{stage}.json"


def check_format(format_version: object, source: object) -> None:
    """Raise `InputError` if `source`, a run directory or a model, has a later format."""
    if format_version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{source} has format {format_version}, and this version of svm-pipeline reads up to "
            f"{FORMAT_VERSION}. Upgrade svm-pipeline to open it."
        )
