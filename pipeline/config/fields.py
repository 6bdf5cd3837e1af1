"""Field types, the base class of a settings section, and the `decision` section."""

from enum import Enum, auto
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveFloat, model_validator


class Section(BaseModel):
    """A group of settings. The docstring under a field is its help text."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class ValueSyntax(Enum):
    """Marks a setting whose value names files, columns or classes, and is parsed literally."""

    NAME = auto()
    LIST = auto()
    NAME_OR_LIST = auto()
    MAPPING = auto()


def _to_string(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def _to_list(value: Any) -> Any:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _to_mapping(value: Any) -> Any:
    return {} if value is None else value


def _unpack_single_item(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


ONE_OR_MORE = BeforeValidator(_to_list)
MAY_BE_NULL = BeforeValidator(_to_mapping)

Text = Annotated[str, BeforeValidator(_to_string)]
Name = Annotated[Text, ValueSyntax.NAME]
OptionalName = Annotated[Text | None, ValueSyntax.NAME]
Names = Annotated[list[Text], ONE_OR_MORE, ValueSyntax.LIST]
NameOrNames = Annotated[
    Text | list[Text] | None, BeforeValidator(_unpack_single_item), ValueSyntax.NAME_OR_LIST
]


Fraction = Annotated[float, Field(gt=0, le=1)]

# An objective moves the decision threshold, so the search optimizes a ranking metric.
_METRIC_BY_OBJECTIVE = {
    None: "balanced_accuracy",
    "precision": "average_precision",
    "rate": "average_precision",
    "recall": "roc_auc",
    "cost": "roc_auc",
}


class DecisionSettings(Section):
    cost: Annotated[dict[Text, PositiveFloat], MAY_BE_NULL, ValueSyntax.MAPPING] = Field(default={})
    """The misclassification cost of each class, as in {fraud: 8}. Other classes cost 1."""
    precision: Fraction | None = None
    """The minimum precision that the decision threshold must reach. Binary targets only."""
    recall: Fraction | None = None
    """The minimum recall that the decision threshold must reach. Binary targets only."""
    rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The fraction of rows to predict as positive; for anomalies, of normal rows (default 0.01)."""

    @property
    def kind(self) -> str | None:
        """The name of the threshold objective that is set, if any."""
        return next((name for name, value in self if value), None)

    @property
    def metric(self) -> str:
        """The search metric under `tune.metric=auto`."""
        return _METRIC_BY_OBJECTIVE[self.kind]

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        keys = [f"decision.{name}" for name, value in self if value]
        if len(keys) > 1:
            raise ValueError(
                f"{' and '.join(keys)} are mutually exclusive. Keep one, as with {keys[0]}=null"
            )
        return self
