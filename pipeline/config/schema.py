"""The type, default and help text of every setting.

After a change here, run .ci/write-settings, which writes conf/config.yaml and params.yaml.
"""

import codecs
import json
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo

from pipeline.config.fields import (
    MAY_BE_NULL,
    ONE_OR_MORE,
    DecisionSettings,
    Name,
    NameOrNames,
    Names,
    OptionalName,
    Section,
    Text,
    ValueSyntax,
)
from pipeline.config.task_settings import METRICS_BY_TASK, get_applicable_tasks
from pipeline.utils.errors import InputError, suggest_nearest
from pipeline.utils.shell_quoting import format_override, quote_shell_argument

Stage = Literal["split", "scale", "tune", "evaluate", "explain"]
ColumnType = Literal["numeric", "category", "date", "text", "sequence"]
MetricName = Literal[
    "balanced_accuracy",
    "accuracy",
    "f1_macro",
    "roc_auc",
    "average_precision",
    "mcc",
    "rmse",
    "mae",
    "r2",
]
Degree = Annotated[int, Field(ge=1, le=10)]
ClassWeight = Literal["auto", "none", "balanced"] | dict[Text, PositiveFloat]


def normalize_encoding(name: str) -> str:
    """Return Python's canonical name of an encoding."""
    try:
        "".encode(name)
    except LookupError:
        raise InputError(f"{name!r} is not an encoding. Try utf-8, gbk or cp1252.") from None
    return codecs.lookup(name).name


Direction = Literal["increasing", "decreasing"]


class DataSettings(Section):
    name: Literal["wine", "iris", "breast_cancer", "digits", "rings", "diabetes", "rare_tumors"] = (
        "wine"
    )
    """The built-in dataset, used if data.path is not set."""
    path: OptionalName = None
    """The training data file."""
    target: NameOrNames = None
    """The target column: a name, an index (-1 is the last), or a list of one-hot columns."""
    test_path: OptionalName = None
    """A separate test file, used instead of a train/test split."""
    group: OptionalName = None
    """The group column, such as a patient ID. A group is never divided by a split."""
    time: OptionalName = None
    """The date or numeric column for a time-ordered split. It is not used as a feature."""
    weight: OptionalName = None
    """A column of non-negative sample weights. It is not used as a feature."""
    drop: Names = []
    """Columns to exclude from the features."""
    keep: Names = []
    """Columns to keep as features although they look like identifiers or target leakage."""
    kinds: Annotated[dict[Text, ColumnType], MAY_BE_NULL, ValueSyntax.MAPPING] = {}
    """Column types, as in {zip: category}: numeric, category, date, text or sequence."""
    positive: OptionalName = None
    """The positive class of a binary target, or the anomalies' label. By default, the minority."""
    relabel: Annotated[dict[Text, Text], MAY_BE_NULL, ValueSyntax.MAPPING] = {}
    """Renames or merges classes, as in {old: new}."""
    drop_classes: Names = []
    """Classes whose rows are excluded."""
    many_classes: bool = False
    """Accept a target with so many distinct values that it looks continuous."""
    missing: Names = []
    """Additional markers of a missing value in the features, such as -9999."""
    encoding: Annotated[Name, AfterValidator(normalize_encoding)] = "utf-8"
    """The text encoding of the data files, such as utf-8, gbk or cp1252."""
    separator: OptionalName = None
    """The field delimiter of a text file. By default, detected."""
    sheet: OptionalName = None
    """The name or index of the Excel sheet to read."""
    header: bool | None = None
    """Whether the first row is a header: true or false. By default, detected."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal separator, point or comma. Required if 1,234 is ambiguous."""
    day_first: bool | None = None
    """Whether the day precedes the month: true or false. Required if 01/02/2024 is ambiguous."""

    def format_extension(self, key: str, additions: list[str] | dict[str, str]) -> str:
        """Return the override that adds `additions` to the list or mapping `data.<key>`.

        An override replaces the whole value, so it must repeat the current entries.
        """
        current = getattr(self, key)
        merged = {**current, **additions} if isinstance(additions, dict) else [*current, *additions]
        return format_override(f"data.{key}", merged)


class SplitSettings(Section):
    test_size: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """The fraction of rows in the test set. With 0, nested cross-validation gives the score."""
    folds: Annotated[int, Field(ge=2, le=50)] = 5
    """The number of cross-validation folds."""
    order: Literal["auto", "random", "time"] = "auto"
    """The split order: auto, random, or time (by data.time, or else by row order)."""
    copies: Literal["auto", "together", "apart"] = "auto"
    """Duplicate rows: together (on one side of every split), apart (split freely), or auto."""


class ScaleSettings(Section):
    method: Literal["auto", "standard", "minmax", "quantile", "weighted", "none"] = "auto"
    """Feature scaling: auto, weighted (metric learning), standard, minmax, quantile or none."""
    pca: PositiveFloat | None = None
    """The number of PCA components or, below 1, the fraction of variance to keep."""
    select: PositiveInt | None = None
    """The number of columns that feature selection keeps in each fold. By default, all."""
    kmer: Annotated[int, Field(ge=1, le=12)] = 4
    """The k-mer length for sequence columns."""


class ModelSettings(Section):
    kernel: Literal["auto", "rbf", "laplace", "linear", "poly"] = "auto"
    """The kernel: auto (cross-validated; rbf under tune=grid), rbf, laplace, linear or poly."""
    degree: Annotated[list[Degree], ONE_OR_MORE, Field(min_length=1)] = [2, 3, 4]
    """The degrees to search for the polynomial kernel."""
    coef0: Annotated[list[NonNegativeFloat], ONE_OR_MORE, Field(min_length=1)] = [1.0, 0.0]
    """The constant terms to search for the polynomial kernel."""
    loss: Literal[
        "auto", "hinge", "squared_hinge", "epsilon_insensitive", "squared_epsilon_insensitive"
    ] = "auto"
    """auto (squared, except under tune=grid), (squared_)hinge or (squared_)epsilon_insensitive."""
    multiclass: Literal["auto", "ovo", "ovr"] = "auto"
    """The multiclass strategy: auto (cross-validated), ovo (one-vs-one) or ovr (one-vs-rest)."""
    class_weight: Annotated[ClassWeight, ValueSyntax.MAPPING] = "auto"
    """Class weights: auto (depends on the metric), none, balanced, or {class: weight}."""
    smote: bool = False
    """Oversample the minority classes with SMOTE, inside each fold."""
    solver: Literal["auto", "exact", "nystroem", "linear"] = "auto"
    """The solver: auto (compared by validation on large data), exact, nystroem or linear."""
    coverage: Annotated[float, Field(gt=0, lt=1)] = 0.9
    """The nominal coverage of a regression's prediction intervals."""
    monotone: Annotated[dict[Text, Direction], MAY_BE_NULL, ValueSyntax.MAPPING] = {}
    """Monotone constraints on numeric columns, as in {debt: increasing, income: decreasing}."""
    refit: bool = False
    """After evaluation, refit the final model on the training and test rows."""


class TuneSettings(Section):
    strategy: Literal["guided", "grid", "tpe", "random"] = "guided"
    """The search strategy: guided, grid, tpe or random."""
    metric: Literal["auto", MetricName] = "auto"
    """The search metric, such as balanced_accuracy, f1_macro, roc_auc, rmse, mae or r2."""
    trials: Annotated[int, Field(ge=0, le=100_000)] | None = None
    """The number of sampled trials. By default, 50 for tpe and random, and 12 for guided."""
    C: Annotated[list[PositiveFloat], ONE_OR_MORE] = []
    """The values of C for tune=grid. By default, a range derived from the data."""
    gamma: Annotated[list[PositiveFloat], ONE_OR_MORE] = []
    """The values of gamma for tune=grid. By default, a range derived from the data."""
    epsilon: Annotated[list[NonNegativeFloat], ONE_OR_MORE] = []
    """The values of epsilon for a regression's tune=grid, in the target's units."""
    nu: Annotated[list[Annotated[float, Field(gt=0, lt=1)]], ONE_OR_MORE] = []
    """The values of nu for anomaly detection's tune=grid."""
    select: Literal["best", "simplest", "recall"] = "best"
    """The selection rule: best, simplest (within one standard error of the best), or recall."""
    recall_of: OptionalName = None
    """The class for tune.select=recall. By default, the one with the lowest recall."""
    max_loss: NonNegativeFloat = 0.02
    """The largest decrease in score that tune.select=recall accepts."""
    effort: PositiveFloat = 1.0
    """Multiplies the compute budget. On large data, more is slower and more accurate."""

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        for axis in ("C", "gamma", "epsilon", "nu"):
            if getattr(self, axis) and self.strategy != "grid":
                raise ValueError(f"tune.{axis} applies only to a grid search. Add tune=grid")
        if self.trials == 0 and self.strategy in ("tpe", "random"):
            raise ValueError(f"tune={self.strategy} needs tune.trials of at least 1")
        if self.recall_of is not None and self.select != "recall":
            raise ValueError("tune.recall_of needs tune.select=recall")
        return self


class EvaluateSettings(Section):
    nested: bool = False
    """Also run nested cross-validation, which repeats the search in each fold."""
    by: Names = []
    """Columns that define subgroups for the test metrics. Dropped columns are allowed."""
    latency_ms: PositiveFloat = 200.0
    """The latency limit for predicting one row, in milliseconds."""


class ExplainSettings(Section):
    rows: PositiveInt = 200
    """The maximum number of support vectors for which SHAP values are computed."""


class ComputeSettings(Section):
    backend: Literal["threads", "dask"] = "threads"
    """The backend that runs the fits: threads or dask."""
    jobs: int | None = None
    """The number of parallel fits. By default, the number of cores."""
    memory_gb: Annotated[float, Field(ge=0.1)] = 4.0
    """The memory limit in GB for caches and working copies of all jobs, excluding the data."""
    address: OptionalName = None
    """The scheduler for compute=dask, as tcp://host:port. By default, a local cluster."""
    resume: bool = True
    """Reuse the completed trials of an identical search."""

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.address and self.backend != "dask":
            raise ValueError("compute.address is a Dask scheduler. Add compute=dask")
        return self


class TrackingSettings(Section):
    experiment: Name = "svm-pipeline"
    """The MLflow experiment. MLFLOW_EXPERIMENT_NAME replaces this default."""
    register_as: OptionalName = Field(default=None, alias="register")
    """The name under which to register the model in the MLflow Model Registry."""
    alias: OptionalName = None
    """The alias to assign to the registered model version."""

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.alias and not self.register_as:
            raise ValueError("tracking.alias needs a registered model. Add tracking.register=NAME")
        return self


class Settings(Section):
    """All the settings of a run. `Settings()` holds the defaults."""

    task: Literal["auto", "classification", "regression", "anomaly"] = "auto"
    """The task: classification, regression, anomaly, or auto (regression if continuous)."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """The random seed for all stages."""
    out: OptionalName = None
    """The run directory. By default, a new one under outputs/."""
    until: Stage | None = None
    """The last stage to run: split, scale, tune, evaluate or explain."""
    data: DataSettings = DataSettings()
    split: SplitSettings = SplitSettings()
    scale: ScaleSettings = ScaleSettings()
    model: ModelSettings = ModelSettings()
    tune: TuneSettings = TuneSettings()
    decision: DecisionSettings = DecisionSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    explain: ExplainSettings = ExplainSettings()
    compute: ComputeSettings = ComputeSettings()
    tracking: TrackingSettings = TrackingSettings()

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.data.time and self.split.order == "random":
            raise ValueError(
                "data.time conflicts with split.order=random. Set split.order=time, or "
                "data.time=null"
            )
        for key, value in {"scale.pca": self.scale.pca, "scale.select": self.scale.select}.items():
            if self.model.monotone and value:
                raise ValueError(f"model.monotone conflicts with {key}. Set {key}=null")
        if self.data.test_path and self.split.test_size == 0:
            raise ValueError(
                "split.test_size=0 conflicts with a test file. Set data.test_path=null"
            )
        return self

    @model_validator(mode="after")
    def _validate_task(self) -> Self:
        """Reject a changed setting that does not apply to the task, or to any that `auto` picks."""
        possible = {"classification", "regression"} if self.task == "auto" else {self.task}
        for key, value in flatten_config(self.to_dict()).items():
            tasks = get_applicable_tasks(key, value)
            default = get_setting_fields()[key].default
            if value != default and possible.isdisjoint(tasks):
                name = f"{key}={value}" if isinstance(value, str) else key
                reset = default if isinstance(default, str) else json.dumps(default)
                raise ValueError(
                    f"{name} applies to {' and '.join(tasks)}, not to task={self.task}. "
                    f"Set task={tasks[0]}, or {key}={quote_shell_argument(reset)}"
                )
        return self

    def resolve_task(self, task: str) -> Settings:
        """Return a copy with `task=auto` resolved. Raise if a setting does not apply to `task`."""
        return self if task == self.task else self.parse(self.to_dict() | {"task": task})

    def allows(self, key: str, value: str) -> bool:
        """Return whether `key=value` applies to the task, so that `auto` may choose it."""
        return self.task == "auto" or self.task in get_applicable_tasks(key, value)

    @property
    def metric(self) -> str:
        """The metric that the search optimizes. Resolve `task=auto` first, with `resolve_task`."""
        if self.tune.metric != "auto":
            return self.tune.metric
        if self.task in ("auto", "classification"):
            return self.decision.metric
        return METRICS_BY_TASK[self.task][0]

    @classmethod
    def parse(cls, values: Any) -> Settings:
        """Validate nested values. A missing key gets its default."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(_format_validation_error(error)) from None

    def to_dict(self) -> dict[str, Any]:
        """Return the nested values that `parse` accepts."""
        return self.model_dump(by_alias=True)

    def replace_section(self, section: str, **values: Any) -> Settings:
        """Return a copy with `values` in one section, without validation."""
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})

    def get_effective_values(self) -> dict[str, Any]:
        """Return the non-empty settings that affect this run, by dotted key."""
        unused = {"out", "data.name" if self.data.path else "data.encoding"}
        task = "classification" if self.task == "auto" else self.task
        if self.model.kernel != "poly":
            unused |= {"model.degree", "model.coef0"}
        if self.tune.select != "recall":
            unused.add("tune.max_loss")
        return {
            key: value
            for key, value in flatten_config(self.to_dict()).items()
            if key not in unused
            and value not in (None, [], {})
            and task in get_applicable_tasks(key, value)
        }


@cache
def get_setting_fields() -> dict[str, FieldInfo]:
    """Return the definition of each setting, by dotted key."""
    fields: dict[str, FieldInfo] = {}
    for name, field in Settings.model_fields.items():
        if isinstance(field.default, Section):
            section_fields = type(field.default).model_fields
            fields |= {f"{name}.{item.alias or key}": item for key, item in section_fields.items()}
        else:
            fields[name] = field
    return fields


def flatten_config(values: dict[str, Any]) -> dict[str, Any]:
    """Return nested settings by dotted key."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": item for key, item in value.items()}
        else:
            flat[name] = value
    return flat


def format_unknown_key_error(key: str) -> str:
    """Return the error message for `key`, preferring a suggestion with the same last component."""
    if section_keys := [known for known in get_setting_fields() if known.startswith(f"{key}.")]:
        return f"{key} is a section, not a setting. Did you mean {section_keys[0]!r}?"
    leaf = key.rpartition(".")[2]
    same_leaf_keys = [
        known_key for known_key in get_setting_fields() if known_key.endswith(f".{leaf}")
    ]
    known_keys = [*get_setting_fields(), *Settings.model_fields, "experiment", "from"]
    return (
        f"There is no setting {key}.{suggest_nearest(next(iter(same_leaf_keys), key), known_keys)}"
    )


def _format_validation_error(error: ValidationError) -> str:
    # For a union type, the error with the deepest location belongs to the intended member.
    detail = max(error.errors(), key=lambda item: len(item["loc"]))
    key = ".".join(map(str, detail["loc"][:2]))
    context = detail.get("ctx", {})
    if detail["type"] == "value_error":
        return f"{str(context['error']).rstrip('.')}."
    if detail["type"] == "extra_forbidden":
        return format_unknown_key_error(key)
    allowed = context.get("expected", "").split("'")[1::2]
    rule = detail["msg"].replace("Input should", "it should")
    return (
        f"{key} cannot be {detail['input']!r}: {rule}.{suggest_nearest(detail['input'], allowed)}"
    )
