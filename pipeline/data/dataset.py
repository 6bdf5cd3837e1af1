"""Loading of the training and test tables that the `data` settings specify."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from pipeline.config.schema import DataSettings
from pipeline.data.column_types import CategoricalColumn, to_categorical
from pipeline.data.identifiers import DropReason
from pipeline.data.labeled_data import LabeledData
from pipeline.data.metadata_columns import MetadataColumn
from pipeline.data.metadata_reader import MetadataReader
from pipeline.data.normalization import get_normalized_key
from pipeline.data.sample_weights import attach_test_weights, attach_training_weights
from pipeline.data.schema import PARSER_VERSION, FeatureTable, Schema, add_column_context
from pipeline.data.schema_inference import ParseReport, infer_features
from pipeline.data.target_parser import ParsedTarget, TargetParser, find_target_columns
from pipeline.io.column_names import find_column, resolve_columns
from pipeline.io.datasets import load_builtin_dataset
from pipeline.io.header import is_number
from pipeline.io.input_file import InputFile
from pipeline.io.raw_table import RawTable
from pipeline.io.reader import add_file_context, read_table
from pipeline.utils import paths
from pipeline.utils.errors import InputError, format_names


@dataclass(frozen=True)
class Dataset:
    """All labeled rows of a run, before the split."""

    schema: Schema
    data: LabeledData
    test: LabeledData | None  # The rows of `data.test_path`.
    report: ParseReport
    # Identifiers and `data.drop` columns. They are not features, but may reveal groups.
    dropped_columns: list[MetadataColumn]
    kept_columns: list[str]  # The columns of `data.keep`.
    test_dropped_columns: list[MetadataColumn] = field(default_factory=list)

    def drop_group_feature(self, name: str) -> Dataset:
        """Return a copy in which the feature `name`, a detected group column, is an identifier."""

        def drop_from(data: LabeledData) -> LabeledData:
            numeric = data.features.numeric
            if name in self.schema.numeric_columns:
                numeric = numeric[:, np.array(self.schema.numeric_columns) != name]
            categorical = dict(data.features.categorical)
            categorical.pop(name, None)
            return replace(data, features=FeatureTable(numeric, categorical))

        column_types = dict(self.schema.column_types)
        del column_types[name]
        identifiers = [*self.schema.identifiers, name]
        dropped = self.report.dropped | {name: DropReason.DETECTED_GROUP}
        return replace(
            self,
            schema=replace(self.schema, column_types=column_types, identifiers=identifiers),
            data=drop_from(self.data),
            test=drop_from(self.test) if self.test else None,
            report=replace(self.report, dropped=dropped),
        )


def load_dataset(
    settings: DataSettings, target_parser: TargetParser, subgroup_names: Sequence[str] = ()
) -> Dataset:
    """Load `data.path` or the built-in `data.name`, and `data.test_path` if it is set.

    Args:
        settings: The `data` settings.
        target_parser: The task's parser for the target columns.
        subgroup_names: The `evaluate.by` columns, which are attached to the rows to be scored.
    """
    with add_file_context(settings.path or settings.name):
        raw = read_raw_table(settings)
        target_cells = raw.cells.select(
            find_target_columns(raw, settings.target, target_parser.requires_target)
        )
        if settings.test_path is None:
            target_parser.validate_settings([target_cells], settings)
        train_subgroups = () if settings.test_path else subgroup_names
        dataset = parse_dataset(raw, settings, target_parser, train_subgroups)
    if settings.test_path is None:
        return dataset
    schema, data, report = dataset.schema, dataset.data, dataset.report
    train_groups = _read_groups(raw, settings)
    del raw  # Frees the memory for a large test file.

    with add_file_context(settings.test_path):
        source = _make_input_file(settings.test_path, "data.test_path", settings)
        raw = read_table(schema.apply_dialect(source))
        test_target_cells = _select_test_target(raw, schema)
        target = target_parser.parse_test(test_target_cells, schema, settings)
        notes = [*raw.notes, *target.notes]
        test_groups = _read_groups(raw, settings)
        test = _build_labeled_data(schema.parse_features(raw)[0], target, test_groups, notes)
        reader = MetadataReader(raw, schema, settings)
        test = attach_test_weights(test, data, reader, notes)
        test = reader.attach_to(test, subgroup_names)
        dropped_names = [column.name for column in dataset.dropped_columns]
        test_columns = reader.read_columns(dropped_names, test)
    target_parser.validate_settings([target_cells, test_target_cells], settings)
    report.notes += [f"In the test file: {note}" for note in notes]
    if train_groups and test_groups:
        is_shared = test_groups.broadcast(np.isin(test_groups.values, train_groups.values), False)
        test = test.mark_leaked_groups(is_shared[test.row_numbers])
    return replace(dataset, test=test, test_dropped_columns=test_columns)


def parse_dataset(
    raw: RawTable,
    settings: DataSettings,
    target_parser: TargetParser,
    subgroup_names: Sequence[str] = (),
) -> Dataset:
    """Parse a training table, with its weights, timestamps and the columns `subgroup_names`."""
    schema, data, report = parse_training_table(raw, settings, target_parser)
    reader = MetadataReader(raw, schema, settings)
    data = attach_training_weights(data, reader, report.notes)
    data = reader.attach_to(data, subgroup_names)
    dropped_columns = reader.read_dropped_columns(report, data)
    kept_columns = resolve_columns(settings.keep, reader.column_names, "data.keep")
    return Dataset(schema, data, None, report, dropped_columns, kept_columns)


def read_raw_table(settings: DataSettings) -> RawTable:
    """Read the training table, without type inference."""
    if settings.path is None:
        return load_builtin_dataset(settings.name)
    targets = settings.target if isinstance(settings.target, list) else [settings.target]
    names = tuple(name for name in targets if name and not is_number(name))  # Excludes indices.
    source = _make_input_file(settings.path, "data.path", settings)
    return read_table(
        replace(source, expected_columns=names, is_first_column_target=targets == ["0"])
    )


def _make_input_file(path: str, key: str, settings: DataSettings) -> InputFile:
    file = paths.find_file(path, key)
    return InputFile(
        file, settings.encoding, settings.sheet, settings.header, (), settings.separator
    )


def parse_training_table(
    raw: RawTable, settings: DataSettings, target_parser: TargetParser
) -> tuple[Schema, LabeledData, ParseReport]:
    """Infer the schema of `raw`, and parse its labeled rows."""
    target_columns = find_target_columns(raw, settings.target, target_parser.requires_target)
    kept_columns = [find_column(name, raw.cells.column_names) for name in settings.keep]
    is_verbatim = any(name in (*kept_columns, *raw.nominal_columns) for name in target_columns[:1])
    target = target_parser.parse_training(raw.cells.select(target_columns), settings, is_verbatim)
    report = ParseReport(notes=[*raw.notes, *target.notes])
    base = Schema(
        column_types={},
        target=", ".join(target_columns),
        classes=target.classes,
        task=target.task,
        target_format=target.number_format,
        normal_labels=target.normal_labels,
        encodes_unknown_categories=target.encodes_unknown_categories,
        one_hot_target_columns=target_columns if len(target_columns) > 1 else [],
        missing_values=settings.missing,
        dialect=raw.dialect,
        parser_version=PARSER_VERSION,
    )
    schema, features = infer_features(raw, base, settings, report)
    data = _build_labeled_data(features, target, _read_groups(raw, settings), report.notes)
    return schema, data, report


def _select_test_target(raw: RawTable, schema: Schema) -> pa.Table:
    table = schema.align_columns(raw)
    if absent := [name for name in schema.target_columns if name not in table.column_names]:
        raise InputError(
            f"A test file needs the target column {format_names(absent)}. To predict unlabeled "
            "rows, train without data.test_path, then use `python -m pipeline predict`."
        )
    return table.select(schema.target_columns)


def _read_groups(raw: RawTable, settings: DataSettings) -> CategoricalColumn | None:
    """Read the `data.group` column, if it is set. Only an empty cell is missing; NA is a name."""
    if settings.group is None:
        return None
    (name,) = resolve_columns([settings.group], raw.cells.column_names, "data.group")
    with add_column_context(name):
        groups = to_categorical(raw.cells[name])
    # Wrongly merging two groups costs little, but splitting one causes leakage.
    return groups.rename_values([get_normalized_key(value) for value in groups.values])


def _build_labeled_data(
    features: FeatureTable, target: ParsedTarget, groups: CategoricalColumn | None, notes: list[str]
) -> LabeledData:
    """Return the labeled rows, and append to `notes` the counts of missing labels and groups."""
    row_numbers = np.arange(len(features))
    data = LabeledData(features, target.target, row_numbers, groups=row_numbers)
    if groups is not None:
        is_missing = groups.codes < 0
        group_indices = np.where(is_missing, len(groups.values) + row_numbers, groups.codes)
        data = replace(data, groups=group_indices)
        if missing_count := np.count_nonzero(is_missing & target.is_labeled):
            data = data.mark_leaked_groups(is_missing)
            notes.append(
                f"{missing_count:,} rows have a missing data.group value. Forward-fill them if "
                "they "
                "belong to the previous group; otherwise groups leak across splits."
            )
    if unlabeled_count := np.count_nonzero(~target.is_labeled):
        notes.append(f"{unlabeled_count:,} rows with a missing or dropped label were excluded.")
        return data.take(np.flatnonzero(target.is_labeled))
    return data
