"""Built-in example datasets. All except `rings` are bundled with scikit-learn."""

from dataclasses import replace

import numpy as np
import pandas as pd
lazy from sklearn import datasets  # Slow to import, and not needed for a user's file.

from pipeline.io.raw_table import RawTable


def load_builtin_dataset(name: str) -> RawTable:
    """Load the dataset `name`, with its target column."""
    if name == "diabetes":
        frame = datasets.load_diabetes(as_frame=True, scaled=False).frame
        frame = frame.rename(columns={"target": "progression"})
        return replace(RawTable.from_frame(frame), target="progression")
    if name == "rare_tumors":  # The benign tumors of `breast_cancer`, and every fifth other one.
        bunch = datasets.load_breast_cancer(as_frame=True)
        frame = bunch.data.assign(**{"class": bunch.target_names[bunch.target]})
        is_benign = frame["class"] == "benign"
        frame = frame[is_benign | ((~is_benign).cumsum() % 5 == 0)]
    elif name == "rings":
        X, is_inner = datasets.make_circles(400, noise=0.1, factor=0.45, random_state=0)
        frame = pd.DataFrame(X, columns=["x1", "x2"])
        frame["class"] = np.where(is_inner, "inner", "outer")
    else:
        bunch = getattr(datasets, f"load_{name}")(as_frame=True)
        frame = bunch.data.assign(**{"class": np.asarray(bunch.target_names)[bunch.target]})
    return replace(RawTable.from_frame(frame), target="class")
