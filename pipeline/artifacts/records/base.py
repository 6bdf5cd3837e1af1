"""The base classes and field types of result records."""

import math
from typing import Annotated, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from pipeline.artifacts.layout import Artifact

# JSON has no NaN, so an undefined value is stored as null.
type Float = Annotated[float, BeforeValidator(lambda value: math.nan if value is None else value)]
type Interval = list[Float]  # The lower and upper bounds, at 95% confidence.
OMIT_IF_NONE = Field(exclude_if=lambda value: value is None)


class Record(BaseModel):
    """A JSON object. A field's alias is its key in the file, which users' programs rely on.

    A field that an earlier format lacks needs a default.
    """

    model_config = ConfigDict(
        frozen=True, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )


class FileRecord(Record):
    """The content of one file, for `RunDirectory.load` and `StageWriter.save`."""

    artifact: ClassVar[Artifact]
