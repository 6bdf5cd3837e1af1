"""Prediction from an expansion."""

import subprocess
import sys

from tests.support import ROOT

PREDICT_SCRIPT = """
import sys
import numpy as np
from scipy import sparse
import pipeline.tasks.classification.calibration
from pipeline.svm.kernel_expansion import KernelExpansion
from pipeline.kernels.kernel import KERNEL_NAMES, Kernel

for name in KERNEL_NAMES:
    for X in (np.eye(9), sparse.eye_array(9, format="csr")):
        weights = sparse.csr_array(np.ones((9, 1)))
        KernelExpansion(Kernel(name), X, weights, np.zeros(1)).decision_function(X)
print(sorted({"numba", "sklearn"} & set(sys.modules)))
"""


def test_small_prediction_imports_neither_numba_nor_scikit_learn():
    stdout = subprocess.check_output([sys.executable, "-c", PREDICT_SCRIPT], cwd=ROOT, text=True)
    assert stdout.strip() == "[]"
