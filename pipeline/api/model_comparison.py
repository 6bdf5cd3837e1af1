"""Champion against challenger: several models scored on the same labeled file."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.api.predictor import Predictor
from pipeline.io.input_file import InputFile
from pipeline.io.reader import add_file_context, read_batches
from pipeline.metrics.classification import ClassificationPredictions
from pipeline.metrics.confidence_intervals import compute_difference_interval
from pipeline.metrics.predictions import Predictions, concatenate_predictions
from pipeline.metrics.registry import METRICS, get_display_name
from pipeline.metrics.summary import summarize_predictions
from pipeline.model.model import Model
from pipeline.model.prediction import iter_batch_slices
from pipeline.model.reference_profile import ReferenceProfile, find_training_rows
from pipeline.monitoring.fallback_reference import build_fallback_reference
from pipeline.monitoring.production_target import parse_production_target
from pipeline.runner.compare import format_table
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError, format_names
from pipeline.utils.parallel import get_thread_count

_DIFFERENCE_COLUMNS = ["difference", "difference_low", "difference_high", "significant"]


@dataclass(frozen=True)
class ModelComparison:
    """A table with one row per model, best first by `metric`, and notes on the rows used."""

    table: pd.DataFrame
    metric: str
    notes: list[str]

    def __str__(self) -> str:
        leading = [name for name in ("run", self.metric, "cost") if name in self.table]
        columns = [*leading, *self.table.loc[:, "difference":].columns]
        return "\n".join([format_table(self.table[columns]), "", *self.notes])


@dataclass(frozen=True)
class _ScoredFile:
    """One model's output for every row of the file."""

    predictions: Predictions
    probabilities: Array
    is_labeled: Array
    is_training_row: Array
    group_names: list[str | None]  # Empty if the file has no group column.


def compare_models(predictors: Mapping[str, Predictor], source: InputFile) -> ModelComparison:
    """Score the named models on `source`, in the metric and with the costs of the first."""
    first = next(iter(predictors.values()))
    _check_same_task({name: predictor.model for name, predictor in predictors.items()})
    labeled = [item for item in predictors.values() if item.model.schema.target_columns]
    if not labeled:
        raise InputError("compare input= needs labels: train one of the models with data.target.")
    with add_file_context(source.path):
        scored = {
            name: _score_file(predictor, source, first.model.schema.classes, labeled[0])
            for name, predictor in predictors.items()
        }
        indices, notes = _select_rows(list(scored.values()))
    if names := [name for name, item in predictors.items() if not _has_row_hashes(item.model)]:
        notes.append(
            f"Training rows could not be excluded for {format_names(names)}: models from before "
            "0.3.0 do not record them. If the file has any, that model's score is biased upward."
        )
    groups = _encode_groups(list(scored.values()))[indices]
    predictions = {name: item.predictions.take(indices) for name, item in scored.items()}
    costs = first.model.output.misclassification_costs
    scores = {
        name: summarize_predictions(
            predictions[name], item.probabilities[indices], groups, 0, costs
        ).scores
        for name, item in scored.items()
    }

    holdout_metrics = _get_reference(first).holdout_metrics
    metric = holdout_metrics.metric if holdout_metrics else "balanced_accuracy"
    ranked = sorted(scores, key=lambda name: -METRICS[metric].sign * scores[name][metric])
    best = ranked[0]
    if math.isnan(scores[best][metric]):
        raise InputError(f"{metric} is undefined on {source.path.name}: all its labels are equal.")
    rows: list[dict[str, Any]] = []
    for name in ranked:
        pair = predictions[name], predictions[best]
        low, high = compute_difference_interval(*pair, metric, groups) if rows else (0.0, 0.0)
        values = scores[name][metric] - scores[best][metric], low, high, not low <= 0 <= high
        row = {"run": name} | scores[name] | dict(zip(_DIFFERENCE_COLUMNS, values, strict=True))
        rows.append(row | _count_changes(*pair, first.model))
    notes.append(
        f"difference is the {get_display_name(metric)} minus that of {best}, with a paired 95% "
        "interval."
    )
    return ModelComparison(pd.DataFrame(rows), metric, notes)


def check_comparison_output(path: Path) -> None:
    """Raise unless `path` is a new CSV file, or an earlier output of `compare`."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"output is written as CSV, so its name must end in .csv: {path}")
    if path.exists():
        with path.open("rb") as file:
            header = file.readline().decode(errors="replace").strip()
        own_header = (
            rf"run,[\w,]+,{','.join(_DIFFERENCE_COLUMNS)}(,changed_decisions|,mean_change)?"
        )
        if not re.fullmatch(own_header, header):
            raise InputError(
                f"output {path} exists and is not an earlier output of compare, so its content "
                "would be lost. Choose another name."
            )


def _check_same_task(models: dict[str, Model]) -> None:
    (first_name, first), *others = models.items()
    for name, model in others:
        if (model.task, set(model.schema.classes)) != (first.task, set(first.schema.classes)):
            raise InputError(
                f"{first_name} and {name} cannot be compared: one is {_describe_task(first)}, and "
                f"the other {_describe_task(model)}."
            )


def _describe_task(model: Model) -> str:
    classes = model.schema.classes
    return f"{model.task} with the classes {format_names(classes)}" if classes else model.task


def _get_reference(predictor: Predictor) -> ReferenceProfile:
    model = predictor.model
    return model.reference or build_fallback_reference(model.preprocessor, predictor.run)


def _has_row_hashes(model: Model) -> bool:
    return model.reference is not None and len(model.reference.training_row_hashes) > 0


def _score_file(
    predictor: Predictor, source: InputFile, classes: list[str], labeled: Predictor
) -> _ScoredFile:
    """Predict every row, with class indices that refer to `classes`.

    An anomaly detector that was trained without a target reads the labels as `labeled` does.
    """
    labeled = predictor if predictor.model.schema.target_columns else labeled
    label_schema, label_reference = labeled.model.schema, _get_reference(labeled)
    model, reference = predictor.model, _get_reference(predictor)
    group_column = predictor.run.read_settings().data.group if predictor.run else None
    batches: list[tuple[Predictions, Array, Array, Array]] = []
    group_names: list[str | None] = []
    row_count = 0
    for table in read_batches(model.schema.apply_dialect(source)):
        if group_column in table.cells.column_names:
            group_names += table.cells[group_column].to_pylist()
        for raw in map(table.take, iter_batch_slices(model, len(table))):
            features, _ = model.schema.parse_features(raw, row_count)
            row_count += len(raw)
            values = model.decision_function(features, get_thread_count())
            y, _ = parse_production_target(label_schema, label_reference, raw)
            y_true = np.nan_to_num(y).astype(model.output.predict(values[:1]).dtype)
            predictions = model.output.to_predictions(values, y_true, features)
            is_training_row = find_training_rows(reference, features)
            probabilities = model.output.predict_proba(values)
            batches.append((predictions, probabilities, ~np.isnan(y), is_training_row))
    parts, *arrays = zip(*batches, strict=True)
    predictions = concatenate_predictions(parts)
    probabilities, is_labeled, is_training_row = map(np.concatenate, arrays)
    if not is_labeled.any():
        raise InputError(
            f"No row has a value of the target {format_names(label_schema.target_columns)} that "
            "the model knows, and compare needs labeled rows."
        )
    if model.schema.classes != classes:  # The minority, and so the positive class, can differ.
        order = np.array([model.schema.classes.index(name) for name in classes])
        new_indices = np.argsort(order)
        y_true, y_pred = new_indices[predictions.y_true], new_indices[predictions.y_pred]
        predictions = ClassificationPredictions(y_true, y_pred, predictions.y_score[:, order])
        probabilities = probabilities[:, order]
    return _ScoredFile(predictions, probabilities, is_labeled, is_training_row, group_names)


def _select_rows(scored: list[_ScoredFile]) -> tuple[Array, list[str]]:
    """Return the indices of the rows that are labeled, and that no model was trained on."""
    if len({len(item.is_labeled) for item in scored}) > 1:
        raise InputError("The models parse it into different numbers of rows. Set header=true.")
    is_labeled = np.all([item.is_labeled for item in scored], axis=0)
    is_training_row = is_labeled & np.any([item.is_training_row for item in scored], axis=0)
    indices = np.flatnonzero(is_labeled & ~is_training_row)
    if not len(indices):
        raise InputError(
            f"All {is_training_row.sum():,} labeled rows were used to train one of the models. "
            "Give input= a file of new rows."
        )
    if any(
        np.any((item.predictions.y_true != scored[0].predictions.y_true)[indices])
        for item in scored
    ):
        raise InputError("The models read different targets from it, so they cannot be compared.")
    notes = [f"Compared on {len(indices):,} rows."]
    if count := is_training_row.sum():
        notes.append(f"Excluded {count:,} rows that a model was trained on.")
    if count := np.count_nonzero(~is_labeled):
        notes.append(f"Excluded {count:,} rows with a missing or unknown label.")
    return indices, notes


def _encode_groups(scored: list[_ScoredFile]) -> Array:
    """Return each row's `data.group` code. A row without a group is independent."""
    row_indices = np.arange(len(scored[0].is_labeled))
    names = next((item.group_names for item in scored if item.group_names), None)
    if names is None:
        return row_indices
    codes, _ = pd.factorize(pd.Series(names).replace("", None))
    return np.where(codes < 0, len(codes) + row_indices, codes)


def _count_changes(predictions: Predictions, best: Predictions, model: Model) -> dict[str, Any]:
    changes = np.abs(predictions.y_pred - best.y_pred)
    if model.schema.classes:
        return {"changed_decisions": np.count_nonzero(changes)}
    return {"mean_change": changes.mean()}
