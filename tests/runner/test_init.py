import shlex
from pathlib import Path

import pytest

from pipeline import InputError
from tests.support import make_classification_table, run_cli, run_process


def test_init_does_not_overwrite_existing_files():
    Path("dvc.yaml").write_text("mine")
    with pytest.raises(InputError, match=r"'dvc\.yaml'"):
        run_cli("init")
    assert [path.name for path in Path().iterdir()] == ["dvc.yaml"]


def test_init_excludes_data_files_from_git():
    for name in ("客户 [1].csv", "later.csv"):
        make_classification_table().to_csv(name, index=False)
    hint = run_cli("init", "data.path=客户 [1].csv", "data.target=y").splitlines()[-1]
    for step in hint.split(" && "):
        run_process(*shlex.split(step))
    assert run_process("git", "status", "--short") == "?? later.csv\n"
    assert ".csv" not in run_process("git", "ls-files")
    assert "dvc.yaml" in run_process("git", "ls-files")
