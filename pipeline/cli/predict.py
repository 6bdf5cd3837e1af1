"""The commands that apply trained models to a file: `predict`, `monitor` and `compare input=`."""

from pathlib import Path

from pipeline.config.override_parser import parse_boolean_option, parse_options, parse_value
from pipeline.utils import files, paths
from pipeline.utils.errors import StoreError
from pipeline.utils.progress import Progress
lazy from pipeline.api.batch_prediction import PredictionSummary, predict_file
lazy from pipeline.api.model_comparison import check_comparison_output, compare_models
lazy from pipeline.api.monitoring import PAGE_FILE, RESULT_FILE, monitor_file
lazy from pipeline.api.predictor import Predictor, load_model
lazy from pipeline.config.schema import normalize_encoding
lazy from pipeline.io.input_file import InputFile
lazy from pipeline.monitoring.monitor import MonitoringResult
lazy from pipeline.runner.terminal import Terminal
lazy from pipeline.tracking.monitoring import MonitoringSource, log_monitoring

_PARSING_OPTIONS = ["encoding", "separator", "sheet", "header", "decimal", "day_first", "missing"]
_MAX_PRINTED_ALERTS = 6  # The report lists more.
_MAX_PRINTED_COLUMNS = 10


def run_predict_command(args: list[str]) -> int:
    """Write the predictions for a file, and return the exit code."""
    options = _parse_file_options(args, ["output"], ["explain"])
    explain = bool(parse_boolean_option(options, "explain"))
    predictor, source = _open_model_and_input(options)
    output_path = Path(options["output"]).expanduser()
    _print_prediction_summary(predict_file(predictor, source, output_path, explain), output_path)
    return 0


def run_monitor_command(args: list[str]) -> int:
    """Write the monitoring report for a file, and return the exit code: 1 if there is an alert."""
    options = _parse_file_options(args, ["out"], [])
    predictor, source = _open_model_and_input(options)
    directory = Path(options["out"]).expanduser()

    result = monitor_file(predictor, source, directory, options["model"])
    terminal = Terminal()
    _print_monitoring_result(result, terminal)
    terminal.print_line("Report", str(directory / PAGE_FILE))

    origin = MonitoringSource(source.path.name, options["model"], predictor.run, predictor.run_id)
    artifacts = [directory / RESULT_FILE, directory / PAGE_FILE]
    try:
        run_id = log_monitoring(origin, result.to_dict(), artifacts)
        terminal.print_line("MLflow", f"run {run_id}; open it with: python -m pipeline ui")
    except StoreError as error:
        terminal.print_line("MLflow", str(error))
    return 1 if result.alerts else 0


def run_model_comparison(sources: list[str], args: list[str]) -> int:
    """Print, and optionally write, the comparison of the models `sources` on a labeled file."""
    args = [arg.removeprefix("data.") for arg in args]
    options = parse_options(args, ["input"], ["output", *_PARSING_OPTIONS])
    output_path = Path(options["output"]).expanduser() if "output" in options else None
    if output_path:
        check_comparison_output(output_path)
    opened = {source: _open_model_and_input(options | {"model": source}) for source in sources}
    predictors = {source: predictor for source, (predictor, _) in opened.items()}
    comparison = compare_models(predictors, opened[sources[0]][1])
    if output_path:
        with files.replace_atomically(output_path) as temporary_path:
            files.write_csv(comparison.table, temporary_path)
    print(comparison)
    return 0


def _parse_file_options(
    args: list[str], required: list[str], optional: list[str]
) -> dict[str, str]:
    args = [arg.removeprefix("data.") for arg in args]  # Accepts the keys of the training command.
    return parse_options(args, ["model", "input", *required], [*optional, *_PARSING_OPTIONS])


def _open_model_and_input(options: dict[str, str]) -> tuple[Predictor, InputFile]:
    path = paths.find_file(options["input"], "input")
    source = InputFile(
        path,
        encoding=normalize_encoding(options.get("encoding", "utf-8")),
        sheet=options.get("sheet"),
        header=parse_boolean_option(options, "header"),
        separator=options.get("separator"),
    )
    missing = parse_value("data.missing", options["missing"]) if "missing" in options else []
    day_first = parse_boolean_option(options, "day_first")
    return load_model(options["model"]).reading(options.get("decimal"), day_first, missing), source


def _print_prediction_summary(summary: PredictionSummary, output_path: Path) -> None:
    print(f"Wrote {summary.row_count:,} rows to {output_path}.")
    for note in summary.notes:
        print(note)
    if count := summary.out_of_range_count:
        print(f"{count:,} of the rows are outside the training range; see far_from_training.")
    for column, count in summary.unknown_counts.most_common(_MAX_PRINTED_COLUMNS):
        print(
            f"Column {column!r}: {count:,} missing, invalid or unknown values were imputed or "
            "ignored; see unknown_values."
        )
    if (omitted_count := len(summary.unknown_counts) - _MAX_PRINTED_COLUMNS) > 0:
        print(f"{omitted_count:,} more columns have such values.")


def _print_monitoring_result(result: MonitoringResult, terminal: Progress) -> None:
    counts = f"{result.row_count:,} rows, {result.performance.row_count:,} with a label"
    terminal.print_line("Read", "\n".join([counts, *result.notes]))
    if metrics := result.performance.monitored_metrics:
        terminal.print_line("Metric", result.performance.describe_metric(metrics[0]))
    alerts = result.alerts[:_MAX_PRINTED_ALERTS]
    if omitted_count := len(result.alerts) - len(alerts):
        alerts.append(f"{omitted_count:,} more are in the report.")
    terminal.print_line("Alerts", "\n".join(alerts) or "None.")
