"""Loading of the JIT-compiled functions, before a stage is timed."""

from functools import cache

import numpy as np
from numba.core import event

from pipeline.explanation.shap_exact import load_compiled_code
from pipeline.kernels.kernel import Kernel
from pipeline.svm.fit import SVMProblem, fit_path
from pipeline.svm.multiclass import MulticlassStrategy
from pipeline.svm.options import SolverOptions
from pipeline.utils.progress import Progress

_FEATURE_COUNTS = (2, 80)  # Narrow and wide matrices use different kernel routines.


class _CompilationListener(event.Listener):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._has_reported = False

    def on_start(self, compile_event: event.Event) -> None:
        is_package_function = compile_event.data["dispatcher"].py_func.__module__.startswith(
            "pipeline."
        )
        if is_package_function and not self._has_reported:
            self._progress.print_line(
                " ", "Compiling the solver. This happens once for each install."
            )
            self._has_reported = True

    def on_end(self, compile_event: event.Event) -> None:
        pass


def warm_up(progress: Progress) -> None:
    """Load the compiled functions once per process, and report if they must be compiled."""
    with event.install_listener("numba:compile", _CompilationListener(progress)):
        _load_compiled_functions()


@cache
def _load_compiled_functions() -> None:
    for feature_count in _FEATURE_COUNTS:
        X = np.eye(2, feature_count)
        problem = SVMProblem(
            X, np.arange(2), np.ones(2), Kernel("rbf"), MulticlassStrategy("ovo", 2)
        )
        fit_path(problem, [1.0], "exact", SolverOptions()).compute_decision_values(X)
    load_compiled_code()
