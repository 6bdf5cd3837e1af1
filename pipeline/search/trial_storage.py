"""Persistence of trials in an Optuna study, for resuming a search and for Optuna's dashboard.

A resumed search restarts from its first step, and loads each completed regularization path. A
path's results depend only on its request, so the outcome equals that of an uninterrupted search.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.storages.journal import BaseJournalBackend, JournalStorage
from optuna.trial import TrialState

from pipeline.artifacts.provenance import compute_digest
from pipeline.cross_validation.hyperparameters import PathRequest
from pipeline.cross_validation.results import CVResult, FoldResult
from pipeline.kernels.kernel import KERNEL_NAMES
from pipeline.preprocessing.candidates import SCALERS
from pipeline.search.search_space import SearchConfig
from pipeline.search.trials import Trial
from pipeline.utils.errors import InputError

_CATEGORICAL_DISTRIBUTIONS = {
    "kernel": CategoricalDistribution(KERNEL_NAMES),
    "scaler": CategoricalDistribution(SCALERS),
    "multiclass": CategoricalDistribution(["ovo", "ovr"]),
    "class_weight": CategoricalDistribution(["none", "balanced", "given"]),
    "solver": CategoricalDistribution(["exact", "nystroem", "linear"]),
}
_AXIS_LIMIT = 2.0**20  # The dashboard's axes of C and gamma span at least [1 / limit, limit].


class _SingleWriterBackend(BaseJournalBackend):
    """A journal file for a process that holds its lock, and so reads it only once.

    After a process is killed, Optuna's `JournalFileBackend` leaves a stale lock, and appends to the
    truncated last line, which corrupts the file.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("a+b") as file:
            file.seek(0)
            *lines, truncated_line = file.read().split(b"\n")
            file.truncate(file.tell() - len(truncated_line))
        self._logs = [json.loads(line) for line in lines]

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self._logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with self._path.open("ab") as file:
            file.write("".join(json.dumps(log) + "\n" for log in logs).encode())
        self._logs += logs


class TrialStorage:
    """A storage that keeps nothing. `JournalTrialStorage` persists trials."""

    loaded_count = 0

    def load(self, request: PathRequest) -> list[CVResult] | None:
        """Return the result for each C of `request`, or None unless all were recorded."""
        return None

    def record(self, request: PathRequest, trials: list[Trial]) -> None:
        """Store the trials of `request`."""


class JournalTrialStorage(TrialStorage):
    """Stores trials in the Optuna journal file `path`."""

    def __init__(self, path: Path, greater_is_better: bool = True) -> None:
        self._results: dict[str, dict[float, str]] = defaultdict(dict)  # By request, then by C.
        try:
            self.study = optuna.create_study(
                storage=JournalStorage(_SingleWriterBackend(path)),
                sampler=optuna.samplers.RandomSampler(0),
                study_name="svm-pipeline",
                direction="maximize" if greater_is_better else "minimize",
                load_if_exists=True,
            )
            for trial in self.study.get_trials(deepcopy=False):
                attributes = trial.user_attrs
                self._results[attributes["path"]][trial.params["C"]] = attributes["result"]
        except ValueError, KeyError, TypeError, AssertionError:
            raise InputError(
                f"The study {path} is damaged. Delete it to restart the search."
            ) from None

    def load(self, request: PathRequest) -> list[CVResult] | None:
        results = self._results[compute_digest(repr(request))]
        if len(results) < len(request.C_values):
            return None
        self.loaded_count += len(request.C_values)
        return [
            CVResult([FoldResult(**fold) for fold in json.loads(results[C])])
            for C in request.C_values
        ]

    def record(self, request: PathRequest, trials: list[Trial]) -> None:
        key = compute_digest(repr(request))
        for trial in trials:
            if trial.params.C not in self._results[key]:
                result = json.dumps([vars(fold) for fold in trial.cv_result.folds])
                self._results[key][trial.params.C] = result
                self.study.add_trial(_to_optuna_trial(trial, {"path": key, "result": result}))


def _to_optuna_trial(trial: Trial, user_attrs: dict[str, Any]) -> optuna.trial.FrozenTrial:
    row = trial.params.to_row()
    distributions: dict[str, BaseDistribution] = dict(_CATEGORICAL_DISTRIBUTIONS)
    for name in ("C", "gamma"):
        if row[name] is not None:
            low, high = min(row[name], 1 / _AXIS_LIMIT), max(row[name], _AXIS_LIMIT)
            distributions[name] = FloatDistribution(low, high, log=True)
    user_attrs = user_attrs | {"rows": trial.fidelity.train_row_count}
    if trial.params.kernel.has_degree:
        user_attrs |= {"degree": row["degree"], "coef0": row["coef0"]}
    return optuna.trial.create_trial(
        state=TrialState.COMPLETE if trial.is_complete else TrialState.FAIL,
        value=trial.score if trial.is_complete else None,
        params={name: row[name] for name in distributions},
        distributions=distributions,
        user_attrs=user_attrs,
    )


@contextmanager
def open_trial_storage(
    path: Path | None, config: SearchConfig, restart_finished: bool
) -> Iterator[TrialStorage]:
    """Yield the study at `path`, or a storage that keeps nothing if `path` is None or locked.

    With `restart_finished`, a study that finished with the same `config.trials` is discarded.
    """
    if path is None:
        yield TrialStorage()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path.with_suffix(".lock")).acquire(blocking=False)
    except Timeout:  # Another process is running the same search.
        yield TrialStorage()
        return
    with lock:
        storage = JournalTrialStorage(path, config.greater_is_better)
        if restart_finished and storage.study.user_attrs.get("finished") == [config.trials]:
            path.unlink()
            storage = JournalTrialStorage(path, config.greater_is_better)
        yield storage
        storage.study.set_user_attr("finished", [config.trials])
