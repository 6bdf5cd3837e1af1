"""Export of a model in MLflow's pyfunc flavor, with its signature and prediction code."""

import re
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from mlflow.models import Model as MlflowModel
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec
from mlflow.types.schema import Schema as MlflowSchema

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.provenance import compute_digest
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.artifacts.stage_dependencies import PACKAGE_DIRECTORY, find_imported_modules
from pipeline.data.schema import Schema
from pipeline.model.model import Model
from pipeline.model.prediction import get_output_types

_REQUIREMENTS = (
    *("mlflow", "numpy", "scipy", "pandas", "pyarrow", "numba"),
    *("joblib", "threadpoolctl", "pydantic", "pyyaml"),
)
_PACKAGE_IMPORT = re.compile(r"^( *(?:lazy )?from )pipeline\b", re.MULTILINE)
_MLFLOW_TYPES = {"b": "boolean", "i": "long", "f": "double", "O": "string"}  # By `dtype.kind`.


def log_model(run: RunDirectory, run_id: str, model_id: str) -> None:
    """Upload the model of `run` to the MLflow logged model `model_id`."""
    with TemporaryDirectory() as directory:
        arguments = build_pyfunc_arguments(run, Path(directory))
        MlflowModel.log(None, mlflow.pyfunc, model_id=model_id, run_id=run_id, **arguments)


def build_pyfunc_arguments(run: RunDirectory, code_directory: Path) -> dict[str, Any]:
    """Write the prediction code to `code_directory`, and return the arguments of `save_model`."""
    model_path = run.get_path(Artifact.MODEL)
    package_path = _write_code_package(code_directory)
    return {
        "loader_module": f"{package_path.name}.serving",
        "data_path": str(model_path.parent),
        "code_paths": [str(package_path)],
        "signature": _build_signature(Model.load(model_path)),
        "pip_requirements": [f"{name}=={metadata.version(name)}" for name in _REQUIREMENTS],
    }


def _write_code_package(directory: Path) -> Path:
    """Copy the prediction code into a package that is named by its content hash.

    MLflow puts the package first on `sys.path`. Under the name `pipeline` it would collide with an
    installed copy, the host program's own `pipeline`, or the code of another model.
    """
    modules = find_imported_modules(PACKAGE_DIRECTORY / "serving.py")
    paths = {module.relative_to(PACKAGE_DIRECTORY) for module in modules}
    paths |= {parent / "__init__.py" for path in paths for parent in path.parents}
    sources = {path.as_posix(): (PACKAGE_DIRECTORY / path).read_text("utf-8") for path in paths}
    package_path = directory / f"svm_pipeline_{compute_digest(sources)}"
    for name, source in sources.items():
        (package_path / name).parent.mkdir(parents=True, exist_ok=True)
        rewritten = _PACKAGE_IMPORT.sub(rf"\g<1>{package_path.name}", source)
        (package_path / name).write_text(rewritten, encoding="utf-8", newline="\n")
    return package_path


def _build_signature(model: Model) -> ModelSignature:
    inputs = _build_input_specs(model.schema)
    output_types = get_output_types(model)
    outputs = [ColSpec(_MLFLOW_TYPES[dtype.kind], name) for name, dtype in output_types.items()]
    params = ParamSchema([ParamSpec("explain", "boolean", False)])
    return ModelSignature(MlflowSchema(inputs), MlflowSchema(outputs), params)


def _build_input_specs(schema: Schema) -> list[ColSpec]:
    """Leave validation to `schema`: MLflow's numeric types reject missing values or integers."""
    string_columns = set(schema.string_columns)
    specs = []
    for name in [*schema.column_types, *schema.identifiers]:
        # MLflow drops undeclared columns, so both the normalized and the original name are listed.
        aliases = dict.fromkeys([name, schema.dialect.original_names.get(name, name)])
        is_required = name in schema.column_types and len(aliases) == 1
        # The server infers the type of every CSV column that is not declared as `string`.
        column_type = "string" if name in string_columns else AnyType()
        specs += [ColSpec(column_type, alias, required=is_required) for alias in aliases]
    return specs
