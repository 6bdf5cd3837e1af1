"""Small classification problems, and reference kernel matrices from scikit-learn."""

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import pairwise_kernels

from pipeline.kernels.kernel import Kernel
from pipeline.svm.fit import SVMProblem
from pipeline.svm.multiclass import MulticlassStrategy
from pipeline.utils.arrays import to_dense


def make_dense_data(row_count=300, feature_count=8, class_count=2):
    return make_classification(
        row_count,
        feature_count,
        n_informative=5,
        n_classes=class_count,
        flip_y=0.05,
        random_state=0,
    )


def make_sparse_data(row_count=300, levels=(3, 40, 200)):
    """Return five dense columns, weighted one-hot columns and ten sparse signed columns."""
    X, y = make_dense_data(row_count, 7)
    rng = np.random.default_rng(1)
    blocks = [X[:, :5]]
    for count in levels:
        blocks.append(np.eye(count)[rng.integers(count, size=row_count)] * rng.uniform(0.3, 1))
    shape = row_count, 10
    blocks.append(np.where(rng.random(shape) < 0.1, rng.normal(size=shape), 0))
    return sparse.csr_array(np.hstack(blocks)), y


def compute_reference_kernel(kernel, rows, columns):
    return pairwise_kernels(
        to_dense(rows),
        to_dense(columns),
        metric={"laplace": "laplacian"}.get(kernel.name, kernel.name),
        filter_params=True,
        gamma=kernel.gamma,
        degree=kernel.degree,
        coef0=kernel.coef0,
    )


def make_problem(X, y, kernel="rbf", multiclass="ovo"):
    strategy = MulticlassStrategy(multiclass, y.max() + 1)
    return SVMProblem(X, y, np.ones(len(y)), Kernel(kernel, 0.1), strategy)
