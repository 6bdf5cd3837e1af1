"""Parsing of the optional target, which marks the known anomalies."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from pipeline.config.schema import DataSettings
from pipeline.data.column_types import CategoricalColumn
from pipeline.data.normalization import find_indices
from pipeline.data.schema import Schema
from pipeline.data.target import Target
from pipeline.data.target_parser import ParsedTarget
from pipeline.io.column_names import normalize_text
from pipeline.tasks.classification.labels import (
    LabelParser,
    find_missing_labels,
    get_class_index,
    read_labels,
)
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError, format_names

CLASSES = ["normal", "anomaly"]


class AnomalyLabelParser:
    """The `TargetParser` of anomaly detection. A row is normal unless it is labeled otherwise."""

    requires_target = False

    def parse_training(
        self, cells: pa.Table, settings: DataSettings, is_verbatim: bool
    ) -> ParsedTarget:
        """Mark the `data.positive` rows or, by default, those of the rarer of two labels."""
        if not cells.column_names:
            return _make_target(np.zeros(len(cells), bool), np.ones(len(cells), bool), [], [])
        labels, notes = read_labels(cells, cells.column_names, settings, is_verbatim)
        counts = labels.count_values()
        if settings.positive is not None:
            normal_labels = _exclude_label(labels.values, settings.positive)
        elif len(counts) > 2:
            raise InputError(
                f"The target has {len(counts):,} labels: {format_names(counts)}. Set data.positive "
                "to the label of the anomalies. Use data.relabel to merge several."
            )
        else:
            normal_labels = sorted(sorted(counts), key=lambda label: -counts[label])[:1]
        if not normal_labels and counts and (labels.codes >= 0).all():
            raise InputError(
                f"Every row has the label data.positive={settings.positive}, so no normal rows are "
                "left to train on."
            )
        if anomaly_labels := [label for label in counts if label not in normal_labels]:
            notes.append(
                f"The rows labeled {format_names(anomaly_labels)} are known anomalies, and are "
                "not trained on."
            )
        return _encode_labels(cells, labels, normal_labels, settings, notes)

    def parse_test(self, cells: pa.Table, schema: Schema, settings: DataSettings) -> ParsedTarget:
        """Mark the `data.positive` rows or, by default, those without the normal label."""
        if not cells.column_names:
            return self.parse_training(cells, settings, is_verbatim=True)
        labels, _ = read_labels(cells, cells.column_names, settings, as_written=True)
        normal_labels = schema.normal_labels
        if settings.positive is not None:
            normal_labels = _exclude_label(labels.values, settings.positive)
        return _encode_labels(cells, labels, normal_labels, settings, [])

    def parse_production(
        self, cells: pa.Table, schema: Schema, settings: DataSettings
    ) -> tuple[Array, dict[str, int]]:
        """Return class indices. A missing label is NaN, unless normal rows had none in training."""
        labels, _ = read_labels(cells, cells.column_names, settings, as_written=True)
        labels = labels.mask_values(find_missing_labels(labels.values))
        is_anomaly = np.less(find_indices(labels.values, schema.normal_labels), 0)
        return labels.broadcast(is_anomaly.astype(float), np.nan if schema.normal_labels else 0), {}

    def validate_settings(self, tables: Sequence[pa.Table], settings: DataSettings) -> None:
        """Raise if a setting names a label that none of `tables` has."""
        if not tables[0].column_names:
            if settings.positive is not None or settings.relabel or settings.drop_classes:
                raise InputError(
                    "data.positive, data.relabel and data.drop_classes refer to the labels of a "
                    "target. Set data.target."
                )
            return
        LabelParser().validate_settings(tables, settings)
        if settings.positive is not None:
            columns = [read_labels(table, table.column_names, settings)[0] for table in tables]
            labels = list(dict.fromkeys(label for column in columns for label in column.values))
            get_class_index(settings.positive, labels, "data.positive")


def _exclude_label(labels: list[str], excluded: str) -> list[str]:
    matches = find_indices(labels, [normalize_text(excluded)])
    return [label for label, match in zip(labels, matches, strict=True) if match < 0]


def _encode_labels(
    cells: pa.Table,
    labels: CategoricalColumn,
    normal_labels: list[str],
    settings: DataSettings,
    notes: list[str],
) -> ParsedTarget:
    is_anomaly = labels.broadcast(np.less(find_indices(labels.values, normal_labels), 0), False)
    # A row without a label is normal. Only `data.drop_classes` excludes a row.
    undropped, _ = read_labels(
        cells, cells.column_names, settings.model_copy(update={"drop_classes": []})
    )
    is_included = (labels.codes >= 0) | (undropped.codes < 0)
    return _make_target(is_anomaly, is_included, normal_labels, notes)


def _make_target(
    is_anomaly: Array, is_included: Array, normal_labels: list[str], notes: list[str]
) -> ParsedTarget:
    # One stratum, so that the split accepts any number of anomalies.
    target = Target(is_anomaly.astype(np.int64), np.zeros(len(is_anomaly), np.int64))
    return ParsedTarget(
        target,
        is_included,
        CLASSES,
        notes,
        "anomaly",
        normal_labels=normal_labels,
        encodes_unknown_categories=True,
    )
