from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.utils import files


def test_csv_round_trips_exactly_and_escapes_formulas():
    numbers = np.random.default_rng(0).lognormal(0, 20, 6000)
    table = pd.DataFrame({"=x": numbers, "name": ["=1+1", "'@a", "007", "NA", "-1", "类"] * 1000})
    files.write_csv(table, Path("table.csv"))
    assert files.read_csv(Path("table.csv"), ("name",)).equals(table)
    assert ",=" not in Path("table.csv").read_text("utf-8")
