"""Loading of a trained model, and prediction with it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
lazy import shap

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.inference import predict_frame
from pipeline.model.model import Model
from pipeline.model.prediction import to_raw_table
from pipeline.runner.load_run import MODEL_URI_PREFIXES
from pipeline.utils import files
from pipeline.utils.errors import InputError
from pipeline.utils.parallel import get_thread_count
lazy from pipeline.estimators.auto import ESTIMATOR_BY_TASK
lazy from pipeline.estimators.auto_base import BaseAutoSVM
lazy from pipeline.explanation.shap_adapter import to_shap_explanation
lazy from pipeline.tracking.store import download_artifacts

# The model's path in a run directory, in an MLflow model, and in its own directory.
_MODEL_PATHS = (Artifact.MODEL, "data/model/model.json", "model.json")


@dataclass(frozen=True)
class Predictor:
    """A trained model, as `load_model` returns it."""

    model: Model
    run: RunDirectory | None = None  # Set if it was loaded from a run directory.
    run_id: str | None = None  # Set if it was loaded from MLflow.

    def predict(self, table: Any, explain: bool = False) -> pd.DataFrame:
        """Return the columns that the `predict` command writes, on the index of `table`.

        Args:
            table: A DataFrame with the training columns, or anything that `DataFrame` accepts.
            explain: Whether to add SHAP values and the most influential training rows.
        """
        return predict_frame(self.model, table, explain, get_thread_count())

    def explain(self, table: Any) -> shap.Explanation:
        """Return the SHAP values, of shape (rows, input columns).

        They explain `score` or, with more than two classes, the predicted class's score.
        """
        raw, _ = to_raw_table(table)
        features, _ = self.model.schema.parse_features(raw)
        return to_shap_explanation(self.model, features, get_thread_count())

    def to_estimator(self) -> BaseAutoSVM:
        """Return this model as a fitted scikit-learn estimator, such as `AutoSVC`."""
        return ESTIMATOR_BY_TASK[self.model.task].from_model(self.model)

    def reading(
        self, decimal: str | None = None, day_first: bool | None = None, missing: Sequence[str] = ()
    ) -> Predictor:
        """Return this model with other parsing options than those of the training data.

        Args:
            decimal: The decimal separator: "point" or "comma".
            day_first: Whether the day precedes the month in dates.
            missing: Additional strings that denote a missing value.
        """
        schema = self.model.schema.override_formats(decimal, day_first, missing)
        return replace(self, model=replace(self.model, schema=schema))


def load_model(source: str | os.PathLike[str]) -> Predictor:
    """Load the model of a run directory or an MLflow model URI, without running stored code."""
    if not str(source).startswith(MODEL_URI_PREFIXES):
        return _load_from_directory(Path(source).expanduser())
    with TemporaryDirectory() as directory:
        predictor = _load_from_directory(download_artifacts(str(source), Path(directory)))
    return replace(predictor, run=None)


def _load_from_directory(directory: Path) -> Predictor:
    run = RunDirectory.open(directory) if (directory / Artifact.MANIFEST).is_file() else None
    mlmodel_path = directory / "MLmodel"
    run_id = files.read_yaml(mlmodel_path).get("run_id") if mlmodel_path.is_file() else None
    for name in _MODEL_PATHS:
        if (directory / name).is_file():
            return Predictor(Model.load(directory / name), run, run_id)
    raise InputError(
        f"There is no model in {directory}. Give a run directory whose evaluate stage has "
        "finished, or an MLflow URI such as models:/NAME@ALIAS or runs:/RUN_ID/model."
    )
