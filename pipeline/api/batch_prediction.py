"""Batch prediction from a file of any size to a CSV file or a workbook."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from pipeline.api.predictor import Predictor
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.inference import iter_output_batches
from pipeline.io.input_file import InputFile
from pipeline.io.reader import add_file_context, read_batches
from pipeline.io.writer import WRITERS, read_written_header
from pipeline.model.prediction import PredictionBatch
from pipeline.utils import files
from pipeline.utils.errors import InputError
from pipeline.utils.parallel import get_thread_count

_EXPLANATION_COLUMN = re.compile(
    r"shap_.*|(features|rows)_(for|against)|base|against|reason_\d(_value)?", re.DOTALL
)


@dataclass
class PredictionSummary:
    """Counts and notes about the predictions for one file."""

    row_count: int = 0
    out_of_range_count: int = 0  # Of rows.
    unknown_counts: Counter[str] = field(default_factory=Counter)  # Imputed values, by column.
    notes: list[str] = field(default_factory=list)  # About skipped lines.

    def add(self, batch: PredictionBatch) -> None:
        self.row_count += len(batch.table)
        self.out_of_range_count += int(batch.table["far_from_training"].sum())
        self.unknown_counts += batch.unknown_counts


def predict_file(
    predictor: Predictor, source: InputFile, output: Path, explain: bool = False
) -> PredictionSummary:
    """Write one row to `output` for each row of `source`, atomically."""
    write_batches = WRITERS.get(output.suffix.lower())
    if write_batches is None:
        raise InputError(f"output must end in .csv or .xlsx, got {output}")
    if output.exists() and not _is_replaceable(output, source):
        raise InputError(
            f"output {output} exists and is not an earlier output of predict, so its content "
            "would be lost. Choose another name."
        )
    model = predictor.model
    thread_count = get_thread_count()
    summary = PredictionSummary()

    def iter_tables() -> Iterator[pd.DataFrame]:
        for raw in read_batches(model.schema.apply_dialect(source)):
            summary.notes += [note for note in raw.notes if note not in summary.notes]
            for batch in iter_output_batches(model, raw, summary.row_count, explain, thread_count):
                summary.add(batch)
                yield batch.table

    with add_file_context(source.path), files.replace_atomically(output) as temporary_path:
        write_batches(iter_tables(), temporary_path)
    return summary


def _is_replaceable(output: Path, source: InputFile) -> bool:
    """Return whether `output` is empty, or has the header that `predict` writes."""
    if not output.is_file() or output.samefile(source.path) or RunDirectory.find_owner(output):
        return False
    if not output.stat().st_size:
        return True
    header = read_written_header(output)
    if header[:1] != ["row"] or "unknown_values" not in header:
        return False
    # Any other trailing column was added by the user.
    trailing = header[header.index("unknown_values") + 1 :]
    return all(_EXPLANATION_COLUMN.fullmatch(name) for name in trailing)
