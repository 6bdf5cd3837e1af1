"""The source files and settings that each stage depends on."""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.config.schema import Settings, flatten_config

PACKAGE_DIRECTORY = Path(__file__).parents[1]
_IMPORT_PATTERN = re.compile(
    r"^\s*(?:lazy )?(?:from|import) pipeline\.([\w.]+)(?: import (\([^)]*\)|.*))?", re.M
)

_FITTING_STAGES = ("scale", "tune", "evaluate")
# The stages that read a key or a section. An unlisted one invalidates every stage, so a new
# section can cost time, but never leave a result stale.
_STAGES_BY_SETTING: dict[str, tuple[str, ...]] = {
    "data": ("split", "evaluate"),
    "data.time": ("split", *_FITTING_STAGES),
    "split": ("split", *_FITTING_STAGES),
    "scale": _FITTING_STAGES,
    "model": _FITTING_STAGES,
    "tune": ("tune", "evaluate"),
    "tune.effort": (*_FITTING_STAGES, "explain"),
    "tune.strategy": _FITTING_STAGES,
    "tune.recall_of": _FITTING_STAGES,
    "decision": _FITTING_STAGES,
    "evaluate": ("evaluate",),
    "evaluate.by": ("split", "evaluate"),
    "explain": ("explain",),
    "compute.memory_gb": _FITTING_STAGES,
    "tracking": (),
}
_EXECUTION_SETTINGS = ("out", "until", "compute")  # They affect no result.


def get_stage_settings(stage: str, settings: Settings) -> dict[str, Any]:
    """Return the settings whose change invalidates `stage`, by dotted key."""
    values = flatten_config(settings.to_dict())
    return {key: value for key, value in values.items() if is_read_by_stage(stage, key)}


def is_read_by_stage(stage: str, key: str) -> bool:
    """Return whether the setting `key` can affect `stage`. The report depends on all that can."""
    section = key.partition(".")[0]
    readers = _STAGES_BY_SETTING.get(key, _STAGES_BY_SETTING.get(section))
    if readers is None:
        return section not in _EXECUTION_SETTINGS
    return stage in (*readers, "report")


@cache
def hash_stage_code(stage: str) -> str:
    """Return a hash of all source files that `stage` can execute."""
    hasher = hashlib.sha256()
    for path in list_stage_sources(stage):
        hasher.update(path.relative_to(PACKAGE_DIRECTORY).as_posix().encode())
        hasher.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return hasher.hexdigest()[:16]


def list_stage_sources(stage: str) -> list[Path]:
    """Return the modules that `stage` imports transitively, and their packages' templates."""
    modules = find_imported_modules(PACKAGE_DIRECTORY / "stages" / f"{stage}.py")
    directories = {module.parent for module in modules}
    templates = {path for directory in directories for path in directory.glob("templates/[!.]*.*")}
    return sorted(modules | templates, key=Path.as_posix)


def find_imported_modules(start: Path) -> set[Path]:
    """Return the module `start` and all modules of this package that it imports transitively."""
    modules: set[Path] = set()
    pending = [start]
    while pending:
        module = pending.pop()
        if module not in modules:
            modules.add(module)
            pending += _find_direct_imports(module)
    return modules


@cache
def _find_direct_imports(module: Path) -> list[Path]:
    candidates = []
    for module_name, names in _IMPORT_PATTERN.findall(module.read_text("utf-8")):
        base_path = PACKAGE_DIRECTORY.joinpath(*module_name.split("."))
        candidates += [base_path / f"{name}.py" for name in re.findall(r"\w+", names)]
        candidates += [base_path.with_suffix(".py"), base_path / "__init__.py"]
    return [path for path in candidates if path.is_file()]
