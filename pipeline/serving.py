"""The loader that MLflow calls for a logged model. Logged models store this module's name."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import BAD_REQUEST, MlflowException

from pipeline.inference import predict_frame
from pipeline.model.model import Model
from pipeline.utils.errors import InputError


class _BadRequestError(MlflowException, InputError):
    """MLflow's server returns the message and status of an `MlflowException` only."""


class PyfuncModel:
    """A model with the interface of MLflow's pyfunc flavor."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Return the columns that the `predict` command writes. `params` may set `explain`."""
        explain = bool(params and params.get("explain"))
        try:
            table = predict_frame(self.model, model_input, explain, thread_count=1)
        except InputError as error:
            raise _BadRequestError(str(error), BAD_REQUEST) from None
        # MLflow's server would write NaN, which is not valid JSON.
        for name in table.columns[table.isna().any()]:
            table[name] = table[name].astype(object).where(table[name].notna(), None)
        return table.reset_index(drop=True)


def _load_pyfunc(data_path: str) -> PyfuncModel:
    return PyfuncModel(Model.load(Path(data_path) / "model.json"))
