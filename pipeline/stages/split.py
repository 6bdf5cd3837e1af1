"""The split stage: read the table, infer its schema, and split it into a test set and folds."""

from collections import Counter

import numpy as np
import pyarrow as pa

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.run import SplitSummary
from pipeline.artifacts.serialization import save_dataclass
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.config.schema import Settings
from pipeline.data.dataset import Dataset, load_dataset
from pipeline.io.reader import add_file_context
from pipeline.metrics.formulas import POSITIVE_CLASS
from pipeline.splitting.row_dependence import identify_rows
from pipeline.splitting.train_test_split import TrainTestSplit, split_dataset
from pipeline.stages.context import StageContext
from pipeline.tasks.registry import TASKS, get_target_parser
from pipeline.utils.shell_quoting import format_override

_MAX_PRINTED_LINES = 8  # Of the dropped columns, and of the notes.


def run(context: StageContext, writer: StageWriter) -> str:
    """Write the stage's files, and return its lines for the terminal."""
    settings = context.settings
    dataset = load_dataset(settings.data, get_target_parser(settings), settings.evaluate.by)
    settings = settings.resolve_task(dataset.schema.task)
    pa.default_memory_pool().release_unused()  # Arrow still holds the memory of the raw table.
    with add_file_context(settings.data.path or settings.data.name):
        split = split_table(dataset, settings)

    dataset = split.dataset
    schema = dataset.schema
    save_dataclass(schema, writer.get_path(Artifact.SCHEMA))
    save_dataclass(split.training, writer.get_path(Artifact.TRAIN))
    save_dataclass(split.test, writer.get_path(Artifact.TEST))
    writer.write(Artifact.ROWS, split.to_frame())
    class_counts = [
        int(np.sum(dataset.data.target.values == index)) for index in range(len(schema.classes))
    ]
    summary = SplitSummary(
        row_count=len(dataset.data),
        target=schema.target,
        class_counts=dict(zip(schema.classes, class_counts, strict=False)),
        task=schema.task,
        positive_class=schema.classes[POSITIVE_CLASS] if len(schema.classes) == 2 else None,
        column_types=dict(schema.column_types),
        drop_reasons=dataset.report.dropped,
        missing_fractions=_compute_missing_fractions(dataset),
        # The terminal prints only the first few notes.
        notes=[*split.notes.values(), *dataset.report.notes],
        train_row_count=len(split.training.data),
        test_row_count=len(split.test),
        fold_count=len(split.training.folds),
        order="time" if split.training.data.time else "random",
    )
    writer.save(summary)
    dropped = _describe_dropped_columns(dataset)
    return "\n".join([_describe_table(summary), *_truncate(dropped), *_truncate(summary.notes)])


def split_table(dataset: Dataset, settings: Settings) -> TrainTestSplit:
    """Drop a feature that only identifies groups, then split the rows."""
    identity = identify_rows(dataset, settings)
    if identity.identifier is not None:
        dataset = dataset.drop_group_feature(identity.identifier)
    split = split_dataset(dataset, identity, settings)
    return TASKS[dataset.schema.task].prepare_split(split, settings)


def _compute_missing_fractions(dataset: Dataset) -> dict[str, float]:
    """Return the missing fraction of each feature column that has missing values."""
    features = dataset.data.features
    # Only NaN differs from itself. Unlike `np.isnan`, this also takes a sparse matrix.
    numeric_counts = (features.numeric != features.numeric).sum(axis=0)
    counts = dict(zip(dataset.schema.numeric_columns, numeric_counts, strict=True))
    counts |= {name: (column.codes < 0).sum() for name, column in features.categorical.items()}
    return {name: count / len(features) for name, count in counts.items() if count}


def _describe_table(summary: SplitSummary) -> str:
    type_counts = Counter(summary.column_types.values()).most_common()
    columns = ", ".join(f"{count:,} {column_type}" for column_type, count in type_counts)
    classes = (
        f"{len(summary.class_counts)} classes" if summary.class_counts else f"task={summary.task}"
    )
    if summary.positive_class is not None:
        classes += f" (positive: {summary.positive_class})"
    return f"{summary.row_count:,} rows, {classes}; columns: {columns}"


def _describe_dropped_columns(dataset: Dataset) -> list[str]:
    lines = []
    for name, reason in dataset.report.dropped.items():
        line = f"Dropped {name!r} ({reason})."
        if name in dataset.report.detected_identifiers:
            line += (
                f" To keep it, set {format_override('data.keep', [*dataset.kept_columns, name])}"
            )
        lines.append(line)
    return lines


def _truncate(lines: list[str]) -> list[str]:
    omitted_count = len(lines) - _MAX_PRINTED_LINES
    if omitted_count <= 0:
        return lines
    return [*lines[:_MAX_PRINTED_LINES], f"{omitted_count:,} more are in {Artifact.SUMMARY}."]
