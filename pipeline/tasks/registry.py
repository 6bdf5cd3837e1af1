"""The choice of a run's task."""

from collections.abc import Sequence

import pyarrow as pa

from pipeline.config.schema import DataSettings, Settings
from pipeline.data.schema import Schema
from pipeline.data.target_parser import ParsedTarget, TargetParser
from pipeline.data.type_inference import TypedColumn
from pipeline.tasks.anomaly.task import AnomalyTask
from pipeline.tasks.base import Task
from pipeline.tasks.classification.labels import NonCategoricalTargetError
from pipeline.tasks.classification.task import ClassificationTask
from pipeline.tasks.regression.target import infer_target_column
from pipeline.tasks.regression.task import RegressionTask
from pipeline.utils.arrays import Array

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (ClassificationTask, RegressionTask, AnomalyTask)
}


class _AutoTargetParser:
    """The `TargetParser` of `task=auto`: regression for numbers that are too many to be classes."""

    requires_target = True

    def parse_training(
        self, cells: pa.Table, settings: DataSettings, is_verbatim: bool
    ) -> ParsedTarget:
        try:
            return ClassificationTask.target_parser.parse_training(cells, settings, is_verbatim)
        except NonCategoricalTargetError:
            column = infer_target_column(cells, settings, declared_type=None)
            is_numeric = isinstance(column, TypedColumn) and column.column_type == "numeric"
            if cells.num_columns > 1 or not is_numeric:
                raise
        return RegressionTask.target_parser.parse_training(cells, settings, is_verbatim)

    def parse_test(self, cells: pa.Table, schema: Schema, settings: DataSettings) -> ParsedTarget:
        return TASKS[schema.task].target_parser.parse_test(cells, schema, settings)

    def parse_production(
        self, cells: pa.Table, schema: Schema, settings: DataSettings
    ) -> tuple[Array, dict[str, int]]:
        return TASKS[schema.task].target_parser.parse_production(cells, schema, settings)

    def validate_settings(self, tables: Sequence[pa.Table], settings: DataSettings) -> None:
        ClassificationTask.target_parser.validate_settings(tables, settings)


def get_target_parser(settings: Settings) -> TargetParser:
    """Return the parser of the target. It resolves `task=auto`, as `Schema.task`."""
    return _AutoTargetParser() if settings.task == "auto" else TASKS[settings.task].target_parser


def make_task(settings: Settings, schema: Schema) -> Task:
    """Create the task of a run whose training table has this schema."""
    return TASKS[schema.task].from_settings(settings.resolve_task(schema.task), schema)
