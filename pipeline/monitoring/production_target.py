"""The target of production data, whose labels may be absent, incomplete or unknown."""

import numpy as np

from pipeline.config.schema import DataSettings
from pipeline.data.schema import Schema
from pipeline.io.raw_table import RawTable
from pipeline.model.reference_profile import ReferenceProfile
from pipeline.tasks.registry import TASKS
from pipeline.utils.arrays import Array


def parse_production_target(
    schema: Schema, reference: ReferenceProfile, raw: RawTable
) -> tuple[Array, dict[str, int]]:
    """Return each row's target value, NaN if it is unusable, and the counts of unknown labels."""
    table = schema.align_columns(raw)
    if not schema.target_columns or not set(schema.target_columns) <= set(table.column_names):
        return np.full(len(raw), np.nan), {}
    settings = DataSettings(relabel=reference.relabel, drop_classes=reference.drop_classes)
    cells = table.select(schema.target_columns)
    return TASKS[schema.task].target_parser.parse_production(cells, schema, settings)
