"""The report's table of input columns: each one's type, missing fraction and treatment."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from pipeline.artifacts.records.run import SplitSummary

_SCALER_STEPS = {
    "standard": "standardization",
    "minmax": "min-max scaling",
    "quantile": "quantile transform",
    "weighted": "learned transform",
    "none": "no scaling",
}
_ENCODING_STEPS = {
    "category": "one-hot encoding",
    "text": "TF-IDF",
    "sequence": "k-mer counts",
}


@dataclass(frozen=True)
class ColumnDescription:
    name: str
    column_type: str  # Or "dropped".
    missing_fraction: float | None  # None for a dropped column, which may not have been parsed.
    treatment: str


def describe_columns(
    split: SplitSummary,
    scaler: str,
    selected_columns: pd.DataFrame | None,
    monotone: Mapping[str, str],
) -> list[ColumnDescription]:
    """Describe the dropped columns, then the features in file order.

    `selected_columns` is the content of selected_columns.csv, or None without `scale.select`.
    `monotone` is `model.monotone`.
    """
    used = set(
        split.column_types
        if selected_columns is None
        else selected_columns.query("in_model").column
    )
    columns = [
        ColumnDescription(name, "dropped", None, reason)
        for name, reason in split.drop_reasons.items()
    ]
    for name, column_type in split.column_types.items():
        fraction = split.missing_fractions.get(name, 0.0)
        steps = _list_steps(column_type, scaler, fraction > 0) if name in used else ["not selected"]
        if name in monotone:
            steps = [f"additive term, constrained to be {monotone[name]}"]
        columns.append(ColumnDescription(name, column_type, fraction, ", ".join(steps)))
    return columns


def _list_steps(column_type: str, scaler: str, has_missing: bool) -> list[str]:
    if column_type in _ENCODING_STEPS:
        steps = {
            _ENCODING_STEPS[column_type]: True,
            "missing as a category": has_missing and column_type == "category",
            "learned weights": scaler == "weighted",
        }
    else:
        steps = {
            "median imputation with an indicator": has_missing,
            _SCALER_STEPS.get(scaler, scaler): True,
            "cyclical encoding": column_type == "date",
        }
    return [step for step, applies in steps.items() if applies]
