"""Compare an exported graph in ONNX Runtime with `predict`, in CPU time on one thread.

    python -m experiments.onnx_speed

It needs the Node.js runtime of tests/export/runtime.
"""

import time
from dataclasses import replace
from itertools import product

import numpy as np
import onnx
from scipy import sparse
from sklearn.datasets import make_classification

from experiments.harness import (
    disable_warnings,
    get_temp_dir,
    print_header,
    print_row,
    run_in_process,
)
from pipeline import load_model
from pipeline.export.onnx_model import build_onnx_model
from pipeline.inference import predict_frame
from pipeline.kernels.kernel import Kernel
from pipeline.svm.kernel_expansion import KernelExpansion
from tests.export.onnx_runtime import score_in_runtime, to_inputs
from tests.support import make_frame

FEATURE_COUNT = 30
REPEATS = 3


def main() -> None:
    disable_warnings()
    table = make_frame(*make_classification(1000, FEATURE_COUNT, random_state=0))
    table.to_csv(get_temp_dir() / "table.csv", index=False)
    overrides = ("data.target=y", "model.kernel=laplace", "experiment=quick", "until=evaluate")
    model = load_model(run_in_process(get_temp_dir() / "table.csv", *overrides).root).model
    path = get_temp_dir() / "model.onnx"
    rng = np.random.default_rng(0)
    print_header("ONNX", "kernel", "support vectors", "rows", "ONNX ms", "predict ms", "Node.js MB")
    for kernel, basis_count in product(("rbf", "laplace"), (1000, 50_000)):
        basis = rng.normal(size=(basis_count, FEATURE_COUNT))
        dual_coef = sparse.csr_array(rng.normal(size=(basis_count, 1)))
        expansion = KernelExpansion(Kernel(kernel, 0.03), basis, dual_coef, np.zeros(1))
        model = replace(model, expansion=expansion)
        onnx.save(build_onnx_model(model, {}), path)
        for rows in (table[:1], table):
            request = {
                "path": str(path),
                "inputs": to_inputs(rows, model.schema),
                "repeats": REPEATS,
            }
            (result,) = score_in_runtime([request])
            seconds = []
            for _ in range(REPEATS):
                start = time.process_time()
                predict_frame(model, rows, False, 1)
                seconds.append(time.process_time() - start)
            costs = 1e3 * result["seconds"], 1e3 * min(seconds), result["residentBytes"] / 1e6
            print_row(kernel, basis_count, len(rows), *(f"{cost:.1f}" for cost in costs))


if __name__ == "__main__":
    main()
