"""The records of the explain stage."""

from typing import Annotated

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, RootModel

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.base import OMIT_IF_NONE, FileRecord, Float, Record
from pipeline.utils.arrays import Array

_TO_LIST = PlainSerializer(np.ndarray.tolist)
type AnyArray = Annotated[Array, PlainValidator(lambda value: np.asarray(value)), _TO_LIST]
type FloatArray = Annotated[Array, PlainValidator(lambda value: np.asarray(value, float)), _TO_LIST]


class ExplanationMetadata(FileRecord):
    """How the SHAP values were computed, and how well the support vectors cluster."""

    artifact = Artifact.SHAP_METHOD

    method: str  # "exact" or "sampled".
    explained_count: Annotated[int, Field(alias="explained")]  # Of the support vectors.
    support_vector_count: Annotated[int, Field(alias="support_vectors")]
    sample_row_count: Annotated[int, Field(alias="sampled")] = 0  # Of the stratified sample.
    background_row_count: Annotated[int, Field(alias="background")]
    silhouette: float | None  # None if the support vectors were not clustered.
    silhouette_threshold: float | None = None  # What a partition of unclustered data can reach.
    has_clusters: bool = False


class MeanShapValue(Record):
    """The mean SHAP value over the rows that have a category, a numeric bin or a token."""

    name: str
    value: Float
    row_count: Annotated[int, Field(alias="rows")]


class FeatureEffect(Record):
    title: str
    mean_values: Annotated[list[MeanShapValue], Field(alias="pushes")]


class ClassEffects(Record):
    """The effects on one class's decision value."""

    class_name: Annotated[str, Field(alias="class")]
    effects: list[FeatureEffect]


class BeeswarmRow(Record):
    """A numeric column in the stratified sample. Both arrays have shape (row_count,)."""

    name: str
    shap_values: Annotated[FloatArray, Field(alias="values")]
    feature_values: Annotated[FloatArray, Field(alias="inputs")]


class TopFeatures(FileRecord):
    """The effects of the most important columns. Format 1 has another layout, and is not read."""

    artifact = Artifact.TOP_FEATURES

    classes: list[ClassEffects]  # If binary, only the positive class.
    beeswarm_rows: Annotated[list[BeeswarmRow], Field(alias="swarms")]


class ClusterRule(Record):
    """A decision rule, with its statistics on held-out rows."""

    class_name: Annotated[str, Field(alias="class")]
    text: str
    coverage: Float  # The fraction of the cluster's members that match.
    held_out_member_count: Annotated[int, Field(alias="held_out_members")]
    precision: Float  # The fraction of the matching rows that have the class.
    base_rate: Float = np.nan  # The same fraction among all rows.
    held_out_match_count: Annotated[int, Field(alias="held_out_matches")]
    cluster_precision: Float = np.nan  # The class's fraction among the cluster's matching members.


class ClusterMedoid(Record):
    row: int  # The source row number.
    class_name: Annotated[str, Field(alias="class")]
    values: dict[str, str]  # Of the most important columns.


class ClusterSummary(Record):
    """A cluster of support vectors with similar SHAP values."""

    cluster: int
    description: str = ""  # What distinguishes its members from the other support vectors.
    size: int
    class_counts: Annotated[dict[str, int], Field(alias="classes")]  # In descending order.
    base_rates: dict[str, float] = Field(default_factory=dict)  # Among all training rows.
    mean_shap_values: Annotated[dict[str, float], Field(alias="features")]
    rules: list[ClusterRule]  # Only those that hold on held-out rows.
    target_mean: Annotated[float | None, OMIT_IF_NONE] = None  # Of a numeric target.
    medoid: Annotated[ClusterMedoid, Field(alias="typical")]


class ClusterSummaries(FileRecord, RootModel[list[ClusterSummary]]):
    artifact = Artifact.CLUSTERS


class DecisionBoundary(FileRecord):
    """The decision values on a 2D grid, and a sample of the training rows in that plane."""

    artifact = Artifact.BOUNDARY

    is_exact: Annotated[bool, Field(alias="exact")]  # False for a projection.
    is_linear: Annotated[bool, Field(alias="linear")] = False
    axis_names: Annotated[list[str], Field(alias="axes")]
    x: FloatArray
    y: FloatArray
    margins: FloatArray  # (class_count, len(y), len(x)): 0 on a class's boundary, 1 on its margin.
    coordinates: Annotated[FloatArray, Field(alias="points")]  # (row_count, 2)
    class_indices: Annotated[AnyArray, Field(alias="labels")]
    classes: list[str]
    is_support_vector: Annotated[AnyArray, Field(alias="support")]


class PartialDependence(Record):
    """The model's output as one numeric column varies, with the other columns held fixed."""

    column: str
    grid: FloatArray  # Quantiles of the column.
    mean: FloatArray  # (len(grid),)
    individual: FloatArray  # (curve_count, len(grid)): the ICE curves of some of the rows.
    direction: str  # "increasing" or "decreasing", between the ends of `mean`.
    opposing_fraction: float  # Of the rows, those with a step against `direction`.
    row_count: int


class PartialDependences(FileRecord, RootModel[list[PartialDependence]]):
    artifact = Artifact.PARTIAL_DEPENDENCE
