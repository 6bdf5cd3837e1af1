"""A support vector classifier that you can trust, explain and reproduce.

`run` trains one from a table, `load_run` opens a finished run, and `load_model` its model.
`SVM` and `SVMCV` are the solver and the search as scikit-learn classifiers, and `SVR` is the
solver as a regressor. `AutoSVC`, `AutoSVR` and `AutoOneClassSVM` are the default model as
estimators on a raw table.
"""

import os
import warnings
from importlib import import_module
from typing import Any

__version__ = "0.3.0"
__all__ = [
    "SVM",
    "SVMCV",
    "SVR",
    "AutoOneClassSVM",
    "AutoSVC",
    "AutoSVR",
    "InputError",
    "Run",
    "load_model",
    "load_run",
    "run",
]

# MLflow and DVC read these as they are imported, here and in the processes that we start.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("DVC_NO_ANALYTICS", "1")

_EXPORT_MODULES = {
    "AutoOneClassSVM": "estimators.auto",
    "AutoSVC": "estimators.auto",
    "AutoSVR": "estimators.auto",
    "SVM": "estimators.svc",
    "SVMCV": "estimators.search_cv",
    "SVR": "estimators.svr",
    "InputError": "utils.errors",
    "Run": "api.run",
    "load_model": "api.predictor",
    "load_run": "api.run",
    "run": "api.run",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts quickly."""
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with warnings.catch_warnings():  # Some libraries add filters as they are imported.
        return getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
