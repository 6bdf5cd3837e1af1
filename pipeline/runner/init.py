"""Initialization of a DVC project in the working directory."""

import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

lazy from dvc.repo import Repo

from pipeline.artifacts import provenance
from pipeline.config import config_files
from pipeline.config.compose import compose_config
from pipeline.config.editing import render_edited_config
from pipeline.config.schema import DataSettings
from pipeline.runner.dvc import PARAMS_PATH, write_params
from pipeline.runner.request import RunRequest
from pipeline.utils import files, paths
from pipeline.utils.errors import InputError, format_names

_PROJECT_PATHS = (str(config_files.USER_CONFIG_DIRECTORY), "dvc.yaml", str(PARAMS_PATH), "results")
_GITIGNORE_PATTERNS = ("/outputs/", "/results/", "/studies/", "/mlflow.db*", "/mlruns/")


def initialize_project(overrides: Sequence[str]) -> None:
    """Write conf/, dvc.yaml and params.yaml, with `overrides` as the project's defaults."""
    if existing := [name for name in _PROJECT_PATHS if Path(name).exists()]:
        raise InputError(
            f"This directory already has {format_names(existing)}, which init does not overwrite. "
            "Edit conf/config.yaml, or use an empty directory."
        )
    config_texts = render_edited_config(overrides)
    settings = RunRequest.from_overrides(overrides).settings
    if not shutil.which("git"):
        raise InputError("DVC requires git, which is not installed.")
    _initialize_repositories()
    shutil.copyfile(paths.get_template_directory() / "dvc.yaml", "dvc.yaml")
    for name, text in config_texts.items():
        files.write_text(config_files.USER_CONFIG_DIRECTORY / name, text)
    write_params(compose_config([]))
    _extend_gitignore([*_GITIGNORE_PATTERNS, *_iter_data_patterns(settings.data)])


def _run_git(*args: str, check: bool = False) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *args], capture_output=True, check=check)


def _initialize_repositories() -> None:
    is_in_repository = _run_git("rev-parse").returncode == 0
    if not is_in_repository or _run_git("check-ignore", "-q", ".dvc").returncode == 0:
        _run_git("init", "--quiet", check=True)
    is_subdirectory = bool(_run_git("rev-parse", "--show-prefix").stdout.strip())
    repo = Repo(".") if Path(".dvc").is_dir() else Repo.init(subdir=is_subdirectory)
    with repo, repo.config.edit() as config:
        config["core"].update(analytics=False, check_update=False)
        config.setdefault("hydra", {})["enabled"] = True


def _iter_data_patterns(data: DataSettings) -> Iterator[str]:
    """Yield a .gitignore pattern for each data file in the project, to keep it out of git."""
    root = Path.cwd().resolve()
    for path in provenance.get_data_files(data).values():
        absolute_path = path.parent.resolve() / path.name
        if absolute_path.is_relative_to(root):
            relative_path = absolute_path.relative_to(root).as_posix()
            yield "/" + re.sub(r"[\\*?\[]| \Z", r"\\\g<0>", relative_path)


def _extend_gitignore(patterns: list[str]) -> None:
    path = Path(".gitignore")
    lines = path.read_bytes().splitlines() if path.is_file() else []
    lines += [pattern.encode() for pattern in patterns if pattern.encode() not in lines]
    with files.replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"".join(line + b"\n" for line in lines))
