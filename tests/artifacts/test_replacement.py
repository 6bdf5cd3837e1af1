import itertools
import shutil
from pathlib import Path

import pytest

from pipeline.artifacts import atomic_write, replacement
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.config.schema import Settings
from pipeline.utils import files
from tests.support import read_directory_bytes


def make_run(root, seed, names):
    run = RunDirectory(root)
    atomic_write.write_manifest(run, Settings(seed=seed), {"data_sha256": ""})
    for name in names:
        with atomic_write.write_stage(run, name.partition("/")[0]) as writer:
            writer.write(name, seed)


class SimulatedKill(BaseException):
    pass


def patch_file_operations(count, patch, error, persistent):
    """Raise `error` in file operation number `count` and, if `persistent`, in all later ones."""
    calls = itertools.count()

    def wrap(original):
        def call(*arguments, **options):
            number = next(calls)
            if number == count or (persistent and number > count):
                raise error
            return original(*arguments, **options)

        return call

    for name in ("rename", "replace", "unlink", "rmdir"):
        patch.setattr(Path, name, wrap(getattr(Path, name)))


@pytest.mark.parametrize(("error", "is_fatal"), [(SimulatedKill, True), (KeyboardInterrupt, False)])
def test_replacement_is_atomic_under_interruption_at_any_step(error, is_fatal, monkeypatch):
    make_run(Path("old"), 1, ["split/a.json", "tune/b.json", "evaluate/model/c.json"])
    make_run(Path("new"), 2, ["split/a.json", "tune/other.json"])
    for directory in ("old", "new"):
        files.write_text(Path(directory, "evaluate/notes.txt"), "mine")
    old, new = read_directory_bytes("old"), read_directory_bytes("new")
    for count in itertools.count():
        root = Path(shutil.copytree("old", f"run{count}"))
        shutil.copytree("new", root / replacement.NEXT, ignore=shutil.ignore_patterns("notes.txt"))
        with monkeypatch.context() as patch:
            patch_file_operations(count, patch, error, persistent=is_fatal)
            try:
                replacement.replace_run(root)
                break
            except error:
                pass
        if is_fatal:
            RunDirectory.open(root)
        actual = {name: data for name, data in read_directory_bytes(root).items() if name[0] != "."}
        assert actual == (old if count == 0 else new)
    assert count > 20
    assert read_directory_bytes(root) == new
