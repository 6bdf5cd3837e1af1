"""The `export` command."""

from pathlib import Path

from pipeline.api.predictor import Predictor, load_model
from pipeline.artifacts.records.run import Manifest
from pipeline.config.override_parser import parse_options
from pipeline.export.onnx_model import TOLERANCE, build_onnx_model, is_exported_model
from pipeline.preprocessing.onnx_features import get_input_name
from pipeline.utils import files
from pipeline.utils.errors import InputError
lazy from pipeline.tracking import store


def run_export_command(args: list[str]) -> int:
    """Write a model as an ONNX file, and return the exit code."""
    options = parse_options(args, ["model", "output"], [])
    path = Path(options["output"]).expanduser()
    if path.suffix.lower() != ".onnx":
        raise InputError(f"output must end in .onnx, and is {path}.")
    if path.exists() and not is_exported_model(path):
        raise InputError(f"output {path} exists, and export did not write it. Give another output.")
    predictor = load_model(options["model"])
    graph = build_onnx_model(predictor.model, _describe_origin(predictor, options["model"]))
    with files.replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(graph.SerializeToString())
    print(
        f"Wrote {path} ({path.stat().st_size / 1e6:.2f} MB), which matches predict to "
        f"{TOLERANCE:g}."
    )
    for column in predictor.model.schema.column_types:
        if get_input_name(column) != column:
            print(f"The column {column!r} is the input {get_input_name(column)!r}.")
    print("Like the model, the file contains training rows.")
    return 0


def _describe_origin(predictor: Predictor, source: str) -> dict[str, str]:
    """Return the metadata that identifies the model's run and training data."""
    if run := predictor.run:
        return {
            "run": run.root.resolve().name,
            "run_fingerprint": run.compute_fingerprint(),
            "data_sha256": run.load(Manifest).data_sha256,
        }
    origin = {"run": predictor.run_id or source}
    if predictor.run_id and not Path(source).expanduser().exists():  # A model URI.
        with store.wrap_store_errors(f"Cannot read the run of {source}"), store.connect() as client:
            origin["data_sha256"] = client.get_run(predictor.run_id).data.tags["data_sha256"]
    return origin
