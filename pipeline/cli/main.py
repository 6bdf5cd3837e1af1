"""The entry point: process setup, command dispatch and conversion of errors to exit codes."""

import errno
import gc
import logging
import os
import signal
import sys
import warnings
from typing import NoReturn

from pipeline.utils.errors import InputError, is_full_disk, suggest_nearest
from pipeline.utils.shell_quoting import format_override
lazy from pipeline.cli import commands  # Loaded inside `main`, so that Ctrl-C is handled.

_FORCED_ENVIRONMENT = {
    # Only our own thread pools run in parallel, so that results do not depend on the core count.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",  # macOS's Accelerate can be limited in no other way.
    "MPLBACKEND": "agg",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",
}
# By default, MLflow retries an unreachable server for several minutes.
_DEFAULT_ENVIRONMENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}
_GC_THRESHOLD = 100_000  # Allocations. The libraries' many objects make each collection slow.
_PATH_ERROR_CODES = (
    errno.EACCES,
    errno.EROFS,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.EEXIST,
    errno.ENAMETOOLONG,
)
# The packages that process the user's data. A UserWarning from any other is about its own API.
_DATA_PACKAGES = {"pipeline", "pandas", "pyarrow", "pyreadstat", "python_calamine", "imblearn"}
_SIGNAL_EXIT_CODE_BASE = 128  # Shells add the signal number to it.
_INTERRUPTED_MESSAGE = "Interrupted. Run the same command to resume from the finished trials."


class _TerminationSignal(KeyboardInterrupt):
    """Raised on SIGTERM, so that it triggers the same cleanup as Ctrl-C."""


def main() -> None:
    """Run the command in `sys.argv`, and exit."""
    _configure_process()
    try:
        _terminate_process(dispatch(sys.argv[1:]))
    except InputError as error:
        _terminate_process(2, f"Error: {error}")
    except _TerminationSignal:
        _terminate_process(_SIGNAL_EXIT_CODE_BASE + signal.SIGTERM, _INTERRUPTED_MESSAGE)
    except KeyboardInterrupt:
        _terminate_process(_SIGNAL_EXIT_CODE_BASE + signal.SIGINT, _INTERRUPTED_MESSAGE)
    except MemoryError:
        _terminate_process(
            1, "Error: out of memory. Lower compute.memory_gb, compute.jobs or tune.effort."
        )
    except OSError as error:
        if is_full_disk(error):
            hint = "Free some space and run again; finished trials are kept."
            _terminate_process(2, f"Error: the disk is full ({error.strerror}). {hint}")
        if error.errno in _PATH_ERROR_CODES:
            _terminate_process(2, f"Error: {error.filename}: {error.strerror}.")
        raise


def dispatch(args: list[str]) -> int:
    """Run the command that `args` selects, and return its exit code."""
    if {"-h", "--help", "help"} & set(args):
        return commands.show_help()
    if not args or "=" in args[0] or args[0].startswith(("-", "~")):
        return commands.run_train_command(args)
    name = args[0]
    if name in commands.COMMANDS:
        return commands.COMMANDS[name](args[1:])
    if os.path.isfile(name):
        hint = f" For a file, write {format_override('data.path', name)}"
    else:
        hint = f"{suggest_nearest(name, commands.COMMANDS)} See python -m pipeline --help."
    raise InputError(f"{name!r} is neither a command nor key=value.{hint}")


def _configure_process() -> None:
    os.environ.update(_DEFAULT_ENVIRONMENT | dict(os.environ) | _FORCED_ENVIRONMENT)
    gc.set_threshold(_GC_THRESHOLD)
    signal.signal(signal.SIGTERM, _raise_termination_signal)
    if not sys.flags.dev_mode:  # python -X dev shows the libraries' warnings and logs.
        os.environ["PYTHONWARNINGS"] = "ignore"  # For child processes.
        warnings.showwarning = _show_data_warning  # Libraries reset the filters.
        logging.disable(logging.CRITICAL)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def _show_data_warning(
    message: Warning | str, category: type[Warning], filename: str, *_: object, **__: object
) -> None:
    """Print a library's warning about the user's data, and drop all other warnings."""
    if issubclass(category, UserWarning) and _DATA_PACKAGES & set(filename.split(os.sep)):
        print(f"Warning: {message}", file=sys.stderr)


def _raise_termination_signal(*_: object) -> NoReturn:
    raise _TerminationSignal


def _terminate_process(exit_code: int, message: str = "") -> NoReturn:
    if message:
        print(message, file=sys.stderr)
    if exit_code == 0:
        gc.freeze()  # A last collection of the libraries' objects takes most of a second.
        sys.exit()
    sys.stdout.flush()
    os._exit(exit_code)  # `sys.exit` would join the threads that are still fitting.
