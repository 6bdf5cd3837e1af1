"""One preprocessor per fold, fitted only on that fold's training rows."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.config.schema import Settings
from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import FeatureTable, Schema
from pipeline.kernels.kernel import Kernel
from pipeline.metric_learning.learner import (
    FINAL_SCHEDULE,
    FOLD_SCHEDULE,
    MetricTrainingSample,
    Schedule,
    learn_metric,
)
from pipeline.preprocessing.candidates import (
    LEARNED_SCALER,
    get_candidate_kernels,
    get_candidate_scalers,
    get_distance_power,
    get_scaling_name,
)
from pipeline.preprocessing.feature_selection import (
    FeatureSelection,
    select_k_best,
    select_model_columns,
)
from pipeline.preprocessing.ordinal import ORDINAL_ENCODING, encode_ordinal
from pipeline.preprocessing.pca import PCAProjection
from pipeline.preprocessing.preprocessor import Preprocessor
from pipeline.preprocessing.scaling import PiecewiseLinearMap
from pipeline.splitting.training_set import FULL_TRAINING_SET, TrainingSet
from pipeline.utils.arrays import Array, Matrix, get_evenly_spaced_indices
from pipeline.utils.errors import InputError
from pipeline.utils.parallel import get_thread_count, parallel_map
from pipeline.utils.progress import SILENT, Progress

_DENSE_ONLY_SCALERS = ("quantile", LEARNED_SCALER)  # They do not preserve sparsity.
_MAX_PCA_ROWS = 10_000  # Enough to estimate the top components.
_MAX_SELECTION_CELLS = 20_000_000  # A larger sample would only reorder columns that nearly tie.
_GB_PER_FIT = 1  # A fit holds a sample of the rows and its temporary copies.


@dataclass(frozen=True)
class FoldFeatures:
    """The training features, and the preprocessors that encode them for each fold."""

    features: FeatureTable
    preprocessors: list[Preprocessor]  # One per fold, then one for the full training set.

    def transform(self, fold: int, scaling: str, indices: Array) -> Matrix:
        """Transform the rows `indices` with the preprocessor of `fold`."""
        if scaling == ORDINAL_ENCODING:
            return encode_ordinal(self.preprocessors[fold], self.features.take(indices))
        return self.preprocessors[fold].transform(self.features, scaling, indices)


def fit_preprocessors(
    settings: Settings, schema: Schema, training: TrainingSet, progress: Progress = SILENT
) -> list[Preprocessor]:
    """Fit one preprocessor per fold, then one on the full training set."""
    scale = settings.scale
    if scale.method in _DENSE_ONLY_SCALERS and schema.is_sparse:
        raise InputError(
            f"scale.method={scale.method} does not support sparse data. Set scale.method=auto."
        )
    data = training.data
    train_indices = [*(fold.train_indices for fold in training.folds), np.arange(len(data))]
    max_concurrent_fits = max(1, int(settings.compute.memory_gb / _GB_PER_FIT))
    thread_count = min(get_thread_count(settings.compute.jobs), max_concurrent_fits)
    progress.start_step("preprocessing each fold", len(train_indices))

    def fit_base(indices: Array) -> Preprocessor:
        weights = data.target.sample_weight
        preprocessor = Preprocessor.fit(data.features, indices, schema, scale.kmer, weights)
        if scale.select is None:
            return preprocessor
        selection = _fit_selection(preprocessor, schema, data, indices, scale.select)
        table = selection.select_columns(data.features)
        preprocessor = Preprocessor.fit(
            table, indices, selection.select_schema(schema), scale.kmer, weights
        )
        return replace(preprocessor, selection=selection)

    base_preprocessors = parallel_map(fit_base, train_indices, thread_count)
    statistics = base_preprocessors[FULL_TRAINING_SET].statistics
    scalers = get_candidate_scalers(settings, schema, statistics)
    kernels = [Kernel(name) for name in get_candidate_kernels(settings)]
    scalings = {get_scaling_name(scaler, kernel): None for scaler in scalers for kernel in kernels}

    def fit_scalings(fold: int) -> Preprocessor:
        preprocessor, indices = base_preprocessors[fold], train_indices[fold]
        fold_schema = preprocessor.select_schema(schema)
        fold_data = select_model_columns(data, schema, fold_schema)
        if LEARNED_SCALER in scalers:
            seed = settings.seed
            sample = MetricTrainingSample.draw(preprocessor, fold_schema, fold_data, indices, seed)
            schedule = FINAL_SCHEDULE if fold == FULL_TRAINING_SET else FOLD_SCHEDULE
            maps = _learn_maps(sample, kernels, seed, schedule)
            preprocessor = replace(preprocessor, learned_maps=maps)
        if scale.pca:
            sample_indices = indices[get_evenly_spaced_indices(len(indices), _MAX_PCA_ROWS)]
            table = fold_data.features.take(sample_indices)
            projections = {
                scaling: PCAProjection.fit(preprocessor.encode(table, scaling), scale.pca)
                for scaling in scalings
            }
            preprocessor = replace(preprocessor, projections=projections)
        progress.advance(1)
        return preprocessor

    # The full training set takes longest, so it starts first.
    folds = [FULL_TRAINING_SET, *range(len(training.folds))]
    full_preprocessor, *fold_preprocessors = parallel_map(fit_scalings, folds, thread_count)
    return [*fold_preprocessors, full_preprocessor]


def _fit_selection(
    preprocessor: Preprocessor, schema: Schema, data: LabeledData, indices: Array, k: int
) -> FeatureSelection:
    sample_size = _MAX_SELECTION_CELLS // len(schema.column_types)
    sample = data.take(indices[get_evenly_spaced_indices(len(indices), sample_size)])
    scaler = "none" if schema.is_sparse else "quantile"  # Ranks are robust to outliers.
    X = preprocessor.encode(sample.features, scaler)
    feature_columns = [column for column, _ in preprocessor.get_feature_names(schema)]
    best_columns = select_k_best(X, sample.target.values, feature_columns, k)
    return FeatureSelection.from_columns(best_columns, schema)


def _learn_maps(
    sample: MetricTrainingSample, kernels: list[Kernel], seed: int, schedule: Schedule
) -> dict[str, PiecewiseLinearMap]:
    """Learn one map for each distance that `kernels` use, keyed by its scaling name."""
    powers = {
        get_scaling_name(LEARNED_SCALER, kernel): get_distance_power(kernel) for kernel in kernels
    }
    return {
        scaling: learn_metric(sample, power, seed, schedule) for scaling, power in powers.items()
    }
