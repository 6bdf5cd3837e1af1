"""Serialization of dataclasses as a JSON file, with the arrays in an npz file beside it.

Field names are part of the stored format; class and module names are not. Loading runs no code.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
from scipy import sparse

from pipeline.utils import files
from pipeline.utils.arrays import Array

type Migration = Callable[[Any, dict[str, Array]], None]
_CSR_ATTRIBUTES = ("data", "indices", "indptr")
_get_type_hints = cache(get_type_hints)


def save_dataclass(record: object, path: Path) -> None:
    """Save a dataclass, or a list of them. The JSON file is written last, to mark completion."""
    arrays: dict[str, Any] = {}
    text = json.dumps(_flatten(record, "", arrays), ensure_ascii=False, indent=1, allow_nan=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path.with_suffix(".npz"), **arrays)
    files.write_text(path, text + "\n")


def load_dataclass[Record](
    annotation: type[Record], path: Path, migrate: Migration | None = None
) -> Record:
    """Load what `save_dataclass` wrote. A field that the file lacks gets its default.

    `migrate` may modify the parsed JSON and the arrays in place, before the dataclasses are built.
    """
    content = json.loads(path.read_bytes())
    with np.load(path.with_suffix(".npz"), allow_pickle=False) as stored:
        arrays = dict(stored)
    if migrate:
        migrate(content, arrays)
    return _build(annotation, content, arrays)


def _flatten(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    """Return `value` in JSON-serializable form, and put its arrays in `arrays` by field path."""
    if is_dataclass(value):
        prefix = f"{name}.".lstrip(".")
        return {
            field.name: _flatten(getattr(value, field.name), prefix + field.name, arrays)
            for field in fields(value)
        }
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {"array": name}
    if isinstance(value, sparse.csr_array):
        arrays.update({f"{name}.{key}": getattr(value, key) for key in _CSR_ATTRIBUTES})
        return {"sparse": name, "shape": [int(size) for size in value.shape]}
    if isinstance(value, dict):
        # The keys are user-defined, so the arrays are named by index.
        return dict(zip(value, _flatten(list(value.values()), name, arrays), strict=True))
    if isinstance(value, list | tuple):
        return [_flatten(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
    if isinstance(value, float) and np.isnan(value):
        return None  # JSON has no NaN.
    return value.item() if isinstance(value, np.generic) else value


def _build(annotation: Any, data: Any, arrays: Mapping[str, Array]) -> Any:
    if data is None and annotation is float:
        return np.nan
    if not isinstance(data, dict | list):
        return data
    if get_origin(annotation) is Union:
        annotation = _select_union_member(get_args(annotation), data)
    if isinstance(data, list):
        items = [_build(get_args(annotation)[0], item, arrays) for item in data]
        return tuple(items) if get_origin(annotation) is tuple else items
    if get_origin(annotation) is dict:
        return {key: _build(get_args(annotation)[1], item, arrays) for key, item in data.items()}
    if isinstance(annotation, type) and is_dataclass(annotation):
        hints = _get_type_hints(annotation)
        return annotation(**{key: _build(hints[key], item, arrays) for key, item in data.items()})
    if "array" in data:
        return arrays[data["array"]]
    csr_arrays = tuple(arrays[f"{data['sparse']}.{key}"] for key in _CSR_ATTRIBUTES)
    matrix = sparse.csr_array(csr_arrays, shape=tuple(data["shape"]))
    matrix.check_format()  # Compiled code trusts these indices.
    return matrix


def _select_union_member(members: tuple[Any, ...], data: Any) -> Any:
    """Return the first dataclass that has a field for every key of `data`, or the first member."""
    for member in members:
        if is_dataclass(member) and data.keys() <= {field.name for field in fields(member)}:
            return member
    return members[0]
