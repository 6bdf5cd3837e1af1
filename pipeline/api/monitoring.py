"""Monitoring of a file of inference data, with the result written to a directory."""

from pathlib import Path

from pipeline.api.predictor import Predictor
from pipeline.io.input_file import InputFile
from pipeline.io.reader import add_file_context, read_batches
from pipeline.monitoring.monitor import MonitoringResult, monitor_batches
from pipeline.monitoring.page import render_monitoring_page
from pipeline.utils import files
from pipeline.utils.errors import InputError
from pipeline.utils.parallel import get_thread_count

RESULT_FILE = "monitor.json"
PAGE_FILE = "index.html"


def monitor_file(
    predictor: Predictor, source: InputFile, directory: Path, model_name: str
) -> MonitoringResult:
    """Write `RESULT_FILE` and `PAGE_FILE` to `directory`, replacing an earlier result there."""
    _check_no_overwrite(directory)
    model = predictor.model
    with add_file_context(source.path):
        batches = read_batches(model.schema.apply_dialect(source))
        result = monitor_batches(model, batches, predictor.run, get_thread_count())
    page = render_monitoring_page(result, predictor.model, source.path.name, model_name)
    files.write_json(directory / RESULT_FILE, result.to_dict())
    files.write_text(directory / PAGE_FILE, page)
    return result


def _check_no_overwrite(directory: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise InputError(f"out must be a directory, but {directory} is a file.")
    for name in (RESULT_FILE, PAGE_FILE):
        if (directory / name).exists() and not _has_monitoring_result(directory):
            raise InputError(
                f"{directory / name} was not written by monitor, and would be overwritten. "
                "Choose another directory with out=DIRECTORY."
            )


def _has_monitoring_result(directory: Path) -> bool:
    try:
        return {"drift", "alarms"} <= files.read_json(directory / RESULT_FILE).keys()
    except OSError, InputError, AttributeError:
        return False
