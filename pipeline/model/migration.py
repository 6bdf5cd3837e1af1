"""Migrations of stored models, chained from each released format to the next.

A migration edits the model's JSON values and arrays in place. A field that is merely newer than a
model needs none: its default means what the model did.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pipeline.artifacts.layout import FORMAT_VERSION
from pipeline.preprocessing.scaling import OUT_OF_RANGE_STDS
from pipeline.utils.arrays import Array

type StoredModel = dict[str, Any]

_EXPANSION_RENAMES = {"centres": "basis_vectors", "coefficients": "dual_coef"}
# By format 2's JSON path, the new names of an object's keys. `*` stands for every key. Children
# come before their parents, so that each path still has its old spelling when it is followed.
_FORMAT_3_RENAMES = {
    "schema.habits": {"written_names": "original_names"},
    "schema": {
        "kinds": "column_types",
        "missing": "missing_values",
        "decimal": "decimal_separator",
        "width": "headerless_column_count",
        "marks": "column_decimal_separators",
        "gap_levels": "missing_like_categories",
        "textual": "string_columns",
        "ticks": "one_hot_target_columns",
        "habits": "dialect",
        "edition": "parser_version",
    },
    "preprocessor.statistics": {
        "fill": "fill_values",
        "deviation": "std",
        "low": "minimum",
        "high": "maximum",
        "knots": "quantiles",
    },
    "preprocessor.levels.*": {
        "common": "categories",
        "rare": "infrequent_categories",
        "gaps": "has_missing",
    },
    "preprocessor.vocabularies.*": {
        "terms": "tokens",
        "weights": "idf",
        "edition": "tokenizer_version",
    },
    "preprocessor.stretches.*": {"positions": "knot_values", "weights": "indicator_weights"},
    "preprocessor": {
        "dates": "date_indices",
        "gapped": "missing_indicator_indices",
        "levels": "one_hot_encodings",
        "stretches": "learned_maps",
    },
    "expansion": _EXPANSION_RENAMES,
    "support": _EXPANSION_RENAMES,
    "calibration": {"slopes": "coef", "offsets": "intercepts", "sharpness": "inverse_temperature"},
    "decision": {"costs": "misclassification_costs", "reachable": "is_reachable"},
    "reference.*.profile": {
        "rows": "row_count",
        "above": "counts_above",
        "present": "non_missing_counts",
        "unseen": "unknown_counts",
        "low": "minimum",
        "high": "maximum",
        "logs": "log_moments",
    },
    **{
        f"reference.{name}": {"profile": "histogram", "clumping": "design_effect"}
        for name in ("numbers", "words", "answers", "baseline")
    },
    "reference": {
        "numbers": "numeric",
        "words": "categorical",
        "answers": "predictions",
        "baseline": "holdout_metrics",
    },
    "": {
        "scaler": "scaling",
        "support": "support_expansion",
        "support_rows": "support_row_numbers",
    },
}


def migrate_model(model: StoredModel, arrays: dict[str, Array]) -> None:
    """Upgrade a stored model to the current format, in place. Its predictions do not change."""
    for version in range(model["format"], FORMAT_VERSION):
        _MIGRATIONS[version](model, arrays)


def _migrate_1_to_2(model: StoredModel, arrays: dict[str, Array]) -> None:
    preprocessor = model["preprocessor"]
    preprocessor["gapped"] = None
    preprocessor["is_sparse"] = "sparse" in model["background"]
    weights = arrays[preprocessor["statistics"].pop("weights")["array"]]
    if model["scaler"] == "weighted":
        _merge_weights_into_std(weights, preprocessor["statistics"], arrays)
        model["scaler"] = "standard"
        if projection := preprocessor["projections"].pop("weighted", None):
            preprocessor["projections"]["standard"] = projection


def _merge_weights_into_std(
    weights: Array, statistics: dict[str, Any], arrays: dict[str, Array]
) -> None:
    """Express format 1's `weighted` scaler as standardization with another standard deviation."""
    std, minimum, maximum = (statistics[field]["array"] for field in ("deviation", "low", "high"))
    is_constant = arrays[minimum] == arrays[maximum]
    divisor = np.where(is_constant, 1.0, arrays[std]) / weights
    # The out-of-range test uses the standard deviation too, so the range compensates.
    shift = OUT_OF_RANGE_STDS * (divisor - arrays[std])
    arrays[minimum] = arrays[minimum] + shift
    arrays[maximum] = arrays[maximum] - shift
    arrays[std] = divisor


def _migrate_2_to_3(model: StoredModel, arrays: dict[str, Array]) -> None:
    for path, renames in _FORMAT_3_RENAMES.items():
        for stored in _find_objects(model, path.split(".") if path else []):
            for old_key in renames.keys() & stored.keys():
                stored[renames[old_key]] = stored.pop(old_key)
    model["task"] = "classification"
    output = {
        key: model.pop(key) for key in ("multiclass", "calibration", "decision") if key in model
    }
    model["output"] = {"class_count": len(model["schema"]["classes"]), **output}


def _find_objects(value: Any, path: list[str]) -> Iterator[dict[str, Any]]:
    """Yield the JSON objects at `path`, skipping those that are absent or null."""
    if not isinstance(value, dict):
        return
    if not path:
        yield value
        return
    children = value.values() if path[0] == "*" else [value.get(path[0])]
    for child in children:
        yield from _find_objects(child, path[1:])


_MIGRATIONS = {1: _migrate_1_to_2, 2: _migrate_2_to_3}  # By the format that each one reads.
