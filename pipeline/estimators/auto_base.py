"""The base of the estimators that train the default model on a raw table, with the stages' code."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
lazy import shap

from pipeline.config.defaults import merge_configs
from pipeline.config.schema import Settings
from pipeline.data.dataset import Dataset, parse_dataset
from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import FeatureTable
from pipeline.estimators.search_cv import QuietOptuna
from pipeline.estimators.svc import check_sample_weight
from pipeline.evaluation.context import EvaluationContext, tune_training_set
from pipeline.evaluation.final_fit import fit_final_model
from pipeline.io.raw_table import RawTable
from pipeline.metrics.registry import METRICS
from pipeline.model.model import Model
from pipeline.model.prediction import iter_batch_slices, to_raw_table
from pipeline.splitting.row_dependence import detect_row_dependence, identify_rows
from pipeline.splitting.train_test_split import TrainTestSplit
from pipeline.splitting.training_set import Fold, TrainingSet
from pipeline.tasks.registry import TASKS, get_target_parser
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError
from pipeline.utils.parallel import limit_blas_threads
lazy from pipeline.explanation.shap_adapter import to_shap_explanation

# The columns under which the arguments of `fit` join the table.
_TARGET_COLUMN = "(y)"
_GROUP_COLUMN = "(groups)"
_WEIGHT_COLUMN = "(sample_weight)"
_MAX_SEED = 2**31


class BaseAutoSVM(BaseEstimator):
    """The parameters, training and input handling that all tasks share."""

    # Only the splitter uses `groups`, so metadata routing passes it without a request.
    __metadata_request__fit: ClassVar = {"groups": True}
    _task: ClassVar[str]
    _metric_by_scoring: ClassVar[dict[str, str]] = {}  # scikit-learn's names, and `tune.metric`'s.

    kernel: str
    categorical_features: Any
    cv: Any
    effort: float
    random_state: Any
    n_jobs: int | None

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Return a fitted estimator that matches a DataFrame's columns to `model` by name."""
        estimator = cls()
        estimator.feature_names_in_ = np.array(list(model.schema.column_types), object)
        estimator.n_features_in_ = len(model.schema.column_types)
        estimator._input_columns = None
        estimator.model_ = model
        return estimator

    def explain(self, X: Any) -> shap.Explanation:
        """Return the SHAP values, of shape (n_samples, columns that the model uses)."""
        features = self._parse_features(X)
        return to_shap_explanation(self.model_, features, effective_n_jobs(self.n_jobs))

    def _get_task_settings(self) -> dict[str, Any]:
        """Return the nested settings that the subclass's own parameters stand for."""
        raise NotImplementedError

    def _get_metric(self, scoring: str | None) -> str:
        if scoring is not None and scoring not in list(self._metric_by_scoring):
            raise ValueError(
                f"The 'scoring' of {type(self).__name__} must be None or one of "
                f"{list(self._metric_by_scoring)}. Got {scoring!r}."
            )
        return "auto" if scoring is None else self._metric_by_scoring[scoring]

    def _fit(self, X: Any, y: Array | None, sample_weight: Any, groups: Any) -> EvaluationContext:
        """Parse `X`, search, and fit the final model. `y` is already validated."""
        raw = self._to_raw_table(X, reset=True)
        if len(raw) < 2:
            raise ValueError(f"{type(self).__name__} cannot cross-validate on 1 sample.")
        check_consistent_length(np.empty(len(raw)), y, groups)
        if sample_weight is not None:
            sample_weight = check_sample_weight(sample_weight, len(raw))
        self._input_columns = raw.cells.column_names
        group_codes = None if groups is None else pd.factorize(np.asarray(groups))[0]
        if group_codes is not None and (group_codes < 0).any():
            raise ValueError("groups contains a missing value.")
        cells, data_settings = raw.cells, {}
        for key, name, values in (
            ("target", _TARGET_COLUMN, y),
            ("group", _GROUP_COLUMN, group_codes),
            ("weight", _WEIGHT_COLUMN, sample_weight),
        ):
            if values is not None:
                cells = cells.append_column(name, pa.array(values))
                data_settings[key] = name
        settings = self._make_settings(data_settings)
        dataset = parse_dataset(
            replace(raw, cells=cells), settings.data, get_target_parser(settings)
        )
        dataset = self._finalize_dataset(dataset)
        if isinstance(self.cv, Integral):
            dataset, training = _split_automatically(dataset, settings)
        else:
            splitter = check_cv(self.cv, y, classifier=is_classifier(self))
            training = _to_training_set(dataset.data, splitter.split(X, y, groups))
        training = _prepare_for_task(dataset, training, settings)
        with limit_blas_threads(), QuietOptuna():
            context = tune_training_set(settings, dataset.schema, training)
            self.model_ = fit_final_model(context).model
        self.best_params_ = context.params.to_row()
        self.best_score_ = METRICS[settings.metric].sign * context.trial.score
        self.dropped_columns_ = {
            name: str(reason) for name, reason in dataset.report.dropped.items()
        }
        return context

    def _finalize_dataset(self, dataset: Dataset) -> Dataset:
        """Return the parsed table, with any changes that the subclass needs."""
        return dataset

    def _make_settings(self, data_settings: dict[str, str]) -> Settings:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(_MAX_SEED)
        categorical = [] if self.categorical_features is None else self.categorical_features
        values = {
            "task": self._task,
            "seed": int(seed),
            "data": {**data_settings, "kinds": dict.fromkeys(map(str, categorical), "category")},
            "split": {"folds": int(self.cv)} if isinstance(self.cv, Integral) else {},
            "model": {"kernel": self.kernel},
            "tune": {"effort": self.effort},
            "compute": {"jobs": effective_n_jobs(self.n_jobs)},
        }
        return Settings.parse(merge_configs(values, self._get_task_settings()))

    def _to_raw_table(self, X: Any, reset: bool) -> RawTable:
        """Validate `X` as scikit-learn does, and return its cells under the training names."""
        has_names = hasattr(X, "columns")
        if not has_names:
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        if not reset and has_names and self._input_columns is None:
            return to_raw_table(X)[0]
        validate_data(self, X, reset=reset, skip_check_array=True)
        raw = replace(to_raw_table(X)[0], is_headerless=False)
        if reset:
            return raw
        names = self._input_columns or list(self.feature_names_in_)
        return replace(raw, cells=raw.cells.rename_columns(names))

    def _parse_features(self, X: Any) -> FeatureTable:
        check_is_fitted(self, "model_")
        return self.model_.schema.parse_features(self._to_raw_table(X, reset=False))[0]

    def _compute_decision_values(self, X: Any) -> Array:
        """Return the model's decision values, of shape (n_samples, problems)."""
        features = self._parse_features(X)
        thread_count = effective_n_jobs(self.n_jobs)
        batches = iter_batch_slices(self.model_, len(features))
        return np.concatenate(
            [self.model_.decision_function(features.take(rows), thread_count) for rows in batches]
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


def _split_automatically(dataset: Dataset, settings: Settings) -> tuple[Dataset, TrainingSet]:
    """Build the split stage's folds, which keep duplicates, groups and time order intact."""
    identity = identify_rows(dataset, settings)
    if identity.identifier is not None:
        dataset = dataset.drop_group_feature(identity.identifier)
    try:
        data = detect_row_dependence(dataset, identity, settings).dataset.data
        return dataset, TrainingSet.from_data(data, settings.split.folds, settings.seed)
    except InputError as error:
        raise InputError(
            f"{error}\nFor an estimator, drop the column from X, pass groups to fit, or set cv to "
            "a splitter."
        ) from None


def _to_training_set(data: LabeledData, splits: Iterable[tuple[Array, Array]]) -> TrainingSet:
    """Convert a splitter's row numbers to indices into `data`, which omits rows of weight 0."""
    folds = [
        Fold(*(np.flatnonzero(np.isin(data.row_numbers, rows)) for rows in split))
        for split in splits
    ]
    return TrainingSet(data, folds)


def _prepare_for_task(dataset: Dataset, training: TrainingSet, settings: Settings) -> TrainingSet:
    """Add the rows that the task validates against. Without a test set, it excludes none."""
    indices, no_indices = np.arange(len(training.data)), np.arange(0)
    split = TrainTestSplit(
        dataset, training, training.data.take(no_indices), indices, no_indices, {}
    )
    prepared = TASKS[dataset.schema.task].prepare_split(split, settings)
    return replace(prepared.training, folds=training.folds)
