"""Refit the exact solver's constants in pipeline/search/cost_model.py.

It also prints the duration of one operation, which compute budgets assume to be a nanosecond.
"""

from itertools import product

import numpy as np
from scipy.optimize import nnls
from sklearn.datasets import make_classification

from experiments.harness import print_header, print_row, time_call
from pipeline.cross_validation.fold_data import Batch, FoldData, PrecomputedFeatures
from pipeline.cross_validation.fold_job import SharedJobData
from pipeline.cross_validation.hyperparameters import CategoricalParams, Hyperparameters
from pipeline.data.target import Target
from pipeline.kernels.kernel import compute_median_gamma
from pipeline.search.cost_model import CostModel
from pipeline.tasks.classification.task import ClassificationTask
from pipeline.utils.parallel import limit_blas_threads

C_VALUES = (0.125, 0.5, 2.0, 8.0, 32.0)  # Those of the initial grid.
ROW_COUNTS = (2000, 6000)
FEATURE_COUNTS = (10, 100, 400)
KERNELS = ("rbf", "laplace")


def main() -> None:
    print_header(
        "One regularization path",
        "kernel",
        "rows",
        "features",
        "estimated rows",
        "ns per operation",
    )
    entry_works, pair_works = [], []
    for kernel, row_count, feature_count in product(KERNELS, ROW_COUNTS, FEATURE_COUNTS):
        X, y = make_classification(
            row_count, feature_count, n_informative=8, flip_y=0.1, random_state=0
        )
        params = Hyperparameters(
            CategoricalParams(kernel=kernel), compute_median_gamma(X[:250], kernel), C_VALUES[-1]
        )
        target = Target.from_class_indices(y)
        fold_data = FoldData(PrecomputedFeatures(X), target, folds=[])
        shared = SharedJobData(fold_data, ClassificationTask(class_count=2), "accuracy")
        batch = Batch(np.arange(row_count), X, target)
        shared.fit_validation_path(params, batch, C_VALUES[:1], 1)  # Loads the compiled code.
        seconds, path = time_call(
            shared.fit_validation_path, params, batch, C_VALUES, thread_count=1
        )
        model = CostModel(params.categorical, X, class_count=2)
        print_row(
            kernel,
            row_count,
            feature_count,
            model.estimate_row_count(path.work),
            1e9 * seconds / path.work,
        )
        entry_works.append(model.entry_work)
        pair_works.append(path.work / row_count**2)
    design_matrix = np.column_stack([np.ones(len(entry_works)), entry_works])
    (smo_work, kernel_fraction), _ = nnls(design_matrix, pair_works)
    print(
        f"\n_SMO_WORK_PER_ROW_PAIR = {smo_work:.2g}\n_COMPUTED_KERNEL_FRACTION = "
        f"{kernel_fraction:.2g}"
    )


if __name__ == "__main__":
    with limit_blas_threads():
        main()
