"""The commands. Each function takes the arguments after the name, and returns the exit code."""

import os
import sys
from collections.abc import Callable

from pipeline.artifacts.layout import STAGES_WITH_REPORT
from pipeline.config.override_parser import parse_options
from pipeline.utils.errors import InputError, StoreError
lazy from pipeline.cli import export, predict
lazy from pipeline.config import config_files
lazy from pipeline.config.defaults import render_default_config
lazy from pipeline.runner import dvc
lazy from pipeline.runner.compare import compare_recorded_runs
lazy from pipeline.runner.init import initialize_project
lazy from pipeline.runner.load_run import find_run_id, open_recorded_run
lazy from pipeline.runner.multirun import run_multirun
lazy from pipeline.runner.reproduce import reproduce_run
lazy from pipeline.runner.request import RunRequest, resolve_settings
lazy from pipeline.runner.run import run_pipeline
lazy from pipeline.runner.terminal import Terminal
lazy from pipeline.tracking.publish import publish_run, register_logged_run
lazy from pipeline.tracking.ui import serve_ui
lazy from pipeline.utils import files

_USAGE = """\
python -m pipeline [key=value ...]     tune, evaluate and explain a support vector classifier
    for example:  python -m pipeline data.path=table.csv data.target=label
    from=RUN         start from the settings of an earlier run: a directory, run id or model URI
    -m, --multirun   one run for each value, as in: -m model.kernel=rbf,linear
    --cfg job        print the settings and exit
python -m pipeline predict model=RUN input=FILE output=FILE.csv|FILE.xlsx [explain=true]
    parsing options: encoding, separator, sheet, header, decimal, day_first, missing (as under data)
python -m pipeline monitor model=RUN input=FILE out=DIRECTORY     detect drift; exit 1 on an alert
    parsing options: as for predict
python -m pipeline export model=RUN output=FILE.onnx     write the model as one ONNX graph
python -m pipeline compare RUN RUN ...     compare settings and cross-validation scores
    input=FILE [output=FILE.csv]     score the models on the same labeled file instead
python -m pipeline reproduce run=RUN [data.path=FILE] [data.test_path=FILE] [out=DIRECTORY]
python -m pipeline publish run=RUN [register=NAME] [alias=ALIAS]     log a run to MLflow
python -m pipeline init [key=value ...]    create a project for `dvc repro` in this directory
python -m pipeline ui [port=5000]      start the MLflow UI
"""
_INIT_MESSAGE = """\
The settings are in conf/config.yaml. Run the stages with: dvc repro
Before `dvc exp run`, commit the project; your data is excluded:
git add conf "dvc.*" params.yaml .dvc .dvcignore .gitignore && git commit -m "Start the project\""""
_PUBLISH_LATER_MESSAGE = """\
The results are kept. Log them later with: dvc repro publish
For an experiment of --temp or --queue, first run: dvc exp apply {name}"""
_MULTIRUN_OPTIONS = {"-m", "--multirun"}
_PRINT_CONFIG_OPTIONS = {"-c", "--cfg", "--cfg=job"}
_PRINT_CONFIG_ARGUMENTS = {"job", "--resolve"}


def show_help() -> int:
    print(_USAGE, render_default_config(), sep="\n")
    return 0


def run_train_command(args: list[str]) -> int:
    should_print_config = not _PRINT_CONFIG_OPTIONS.isdisjoint(args)
    options = set(_MULTIRUN_OPTIONS)
    if should_print_config:
        options |= _PRINT_CONFIG_OPTIONS | _PRINT_CONFIG_ARGUMENTS
    overrides = [arg for arg in args if arg not in options]
    for arg in overrides:
        if arg.startswith("-"):
            raise InputError(f"Unknown option {arg}. Settings are written key=value; see --help.")
    if config_files.is_foreign():
        print("conf/ is ignored: most of its keys are not svm-pipeline's.", file=sys.stderr)
    if should_print_config:
        print(files.format_yaml(resolve_settings(overrides).to_dict()), end="")
    elif not _MULTIRUN_OPTIONS.isdisjoint(args):
        run_multirun(overrides, Terminal())
    else:
        request = RunRequest.from_overrides(overrides)  # Fails before the slow imports.
        run_pipeline(request, Terminal())
    return 0


def run_compare_command(args: list[str]) -> int:
    sources = [arg for arg in args if "=" not in arg or os.path.isdir(arg)]
    if not sources:
        raise InputError(
            "compare takes run directories, MLflow run ids or model URIs: compare outputs/*"
        )
    if options := [arg for arg in args if arg not in sources]:
        return predict.run_model_comparison(sources, options)
    print(compare_recorded_runs(sources))
    return 0


def run_reproduce_command(args: list[str]) -> int:
    options = parse_options(args, ["run"], ["data.path", "data.test_path", "out"])
    source, out = options.pop("run"), options.pop("out", None)
    data_paths = {key.removeprefix("data."): path for key, path in options.items()}
    return 0 if reproduce_run(source, data_paths, out, Terminal()) else 1


def run_publish_command(args: list[str]) -> int:
    args = [arg.removeprefix("tracking.") for arg in args]
    options = parse_options(args, ["run"], ["register", "alias"])
    source, model_name, alias = options["run"], options.get("register"), options.get("alias")
    run_id = find_run_id(source)
    with open_recorded_run(run_id or source) as run:
        if run_id:
            print(register_logged_run(run_id, run, model_name, alias))
            return 0
        try:
            print(publish_run(run, model_name, alias))
        except StoreError as error:
            if "DVC_STAGE" not in os.environ:
                raise
            # DVC discards an experiment if one of its stages fails.
            hint = _PUBLISH_LATER_MESSAGE.format(name=os.getenv("DVC_EXP_NAME", "NAME"))
            print(error, hint, sep="\n")
    return 0


def run_init_command(args: list[str]) -> int:
    initialize_project(args)
    print(_INIT_MESSAGE)
    return 0


def run_ui_command(args: list[str]) -> int:
    port = parse_options(args, [], ["port"]).get("port", "5000")
    return serve_ui(port, Terminal())


def run_stage_command(args: list[str]) -> int:
    """Run one stage of dvc.yaml."""
    if args == ["configure"]:
        for change in dvc.configure_stages():
            print(change)
    elif len(args) == 1 and args[0] in STAGES_WITH_REPORT:
        dvc.compute_stage(args[0], Terminal())
    else:
        raise InputError(
            f"stage is for dvc.yaml, and takes one of configure, {', '.join(STAGES_WITH_REPORT)}."
        )
    return 0


COMMANDS: dict[str, Callable[[list[str]], int]] = {
    # The lambdas defer the lazy import until the command runs.
    "predict": lambda args: predict.run_predict_command(args),
    "monitor": lambda args: predict.run_monitor_command(args),
    "export": lambda args: export.run_export_command(args),
    "compare": run_compare_command,
    "reproduce": run_reproduce_command,
    "publish": run_publish_command,
    "init": run_init_command,
    "ui": run_ui_command,
    "stage": run_stage_command,
}
