"""Parsed tables and fitted preprocessors, created without a file."""

import numpy as np
import pandas as pd

from pipeline.config.compose import compose_config
from pipeline.config.schema import Settings
from pipeline.data.column_types import CategoricalColumn
from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import FeatureTable, Schema
from pipeline.data.target import Target
from pipeline.preprocessing.fold_preprocessors import fit_preprocessors
from pipeline.splitting.training_set import Fold, TrainingSet


def make_labeled_data(table, **column_types):
    """Return the schema and the labeled data of a DataFrame with a target column y."""
    labels, classes = pd.factorize(table.y, sort=True)
    columns = table.drop(columns="y")
    column_types = {
        name: column_types.get(name, "numeric" if values.dtype.kind in "fi" else "category")
        for name, values in columns.items()
    }
    schema = Schema(column_types, "y", list(map(str, classes)))
    categorical = {}
    for name in column_types.keys() - schema.numeric_columns:
        codes, values = pd.factorize(columns[name], sort=True)
        categorical[name] = CategoricalColumn(codes, list(values))
    numeric = columns[schema.numeric_columns].to_numpy(float)
    features = FeatureTable(numeric, dict(sorted(categorical.items())))
    return schema, LabeledData(
        features, Target.from_class_indices(labels), np.arange(len(table)), np.arange(len(table))
    )


def fit_on_first_half(table, *overrides):
    """Return the preprocessor of a fold that trains on the first half of the rows."""
    schema, data = make_labeled_data(table)
    fold = Fold(*np.array_split(np.arange(len(table)), 2))
    settings = Settings.parse(compose_config(list(overrides)))
    return fit_preprocessors(settings, schema, TrainingSet(data, [fold]))[0]
