"""Resolution of `model.monotone` to encoded features."""

from pipeline.config.schema import Settings
from pipeline.data.schema import Schema
from pipeline.utils.errors import InputError, suggest_nearest

_SIGNS = {"increasing": 1, "decreasing": -1}


def resolve_constraints(settings: Settings, schema: Schema) -> dict[int, int]:
    """Return +1 or -1 by feature index. Raises `InputError` if a constraint cannot hold.

    Numeric columns are the first features, and every scaler preserves their order.
    """
    constraints = settings.model.monotone
    if constraints and len(schema.classes) > 2:
        raise InputError(
            f"model.monotone needs two classes, and the target has {len(schema.classes)}. "
            "Merge classes with data.relabel, or set model.monotone=null"
        )
    for name in constraints:
        if name not in schema.column_types:
            raise InputError(
                f"model.monotone names {name!r}, which is not one of the model's columns."
                f"{suggest_nearest(name, schema.column_types)}"
            )
        if (column_type := schema.column_types[name]) != "numeric":
            raise InputError(
                f"model.monotone needs numeric columns, and {name!r} has the type {column_type}. "
                "Encode it as numbers, or remove it from model.monotone."
            )
    return {
        schema.numeric_columns.index(name): _SIGNS[direction]
        for name, direction in constraints.items()
    }
