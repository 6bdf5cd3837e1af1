"""DVC'stage dependency stamps, and real DVC in a project created by `init`."""

import re
import shutil
from pathlib import Path

from pipeline.artifacts.layout import STAGES, STAGES_WITH_REPORT, Artifact
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.config.schema import Settings, flatten_config, get_setting_fields
from pipeline.runner.dvc import PARAMS_PATH, configure_stages
from pipeline.runner.stage import SKIPPED_STEP_PREFIX
from pipeline.utils import files
from tests.support import (
    find_free_port,
    get_logged_runs,
    make_mixed_table,
    read_directory_bytes,
    run_cli,
    run_process,
    train,
)


def run_dvc(*args, **options):
    """Run DVC, by default `dvc repro`, and return the stages that were computed."""
    output = run_process("dvc", *(args or ["repro"]), **options)
    assert SKIPPED_STEP_PREFIX not in output
    return [
        stage
        for stage in re.findall(r"Running stage '(\w+)'", output)
        if stage in STAGES_WITH_REPORT
    ]


def replace_in_file(path, old, new):
    Path(path).write_text(Path(path).read_text("utf-8").replace(old, new), "utf-8")


def create_commit():
    run_process("git", "add", "-A")
    run_process("git", "commit", "-m", "Save")


def test_missing_config_section_gets_defaults_and_affects_stamps():
    files.write_text(Path("conf/config.yaml"), "seed: 3")
    files.write_text(PARAMS_PATH, "seed: 5")  # As DVC composes it for an experiment.
    configure_stages()
    assert flatten_config(files.read_yaml(PARAMS_PATH)).keys() == get_setting_fields().keys()
    assert Settings.parse(files.read_yaml(PARAMS_PATH)) == Settings(seed=5)
    before = read_directory_bytes("results/inputs")
    files.write_text(Path("conf/config.yaml"), "seed: 5\nexplain:\n  rows: 9")
    assert configure_stages() == ["explain.rows: 200 -> 9"]
    changed = {
        name
        for name, stamp in read_directory_bytes("results/inputs").items()
        if stamp != before[name]
    }
    assert changed == {"explain.json", "report.json"}


def test_dvc_project_lifecycle(store, tmp_path_factory):
    make_mixed_table().to_csv("数据 (1).csv", index=False)
    args = "data.path=数据 (1).csv", "data.target=y", "experiment=quick", "split.folds=4"
    run_cli("init", *args)
    results = RunDirectory(Path("results"))
    assert run_dvc() == list(STAGES_WITH_REPORT)
    direct = train(None, *args, until="explain", folder=tmp_path_factory.mktemp("direct"))
    assert [results.read_file_hashes(stage) for stage in STAGES] == [
        direct.read_file_hashes(stage) for stage in STAGES
    ]
    assert "cv_score" in run_process("dvc", "metrics", "show")
    assert "learning_curve.csv" in run_process("dvc", "plots", "show", "--json")
    create_commit()

    output = run_process("dvc", "repro", PYTHONPROFILEIMPORTTIME="1")
    assert not re.search(r"\|\stage+(numpy|mlflow|pandas|hydra\.compose)\b", output)
    assert re.findall(r"Running stage '(\w+)'", output) == ["configure", "publish"]
    assert run_process("git", "status", "--short") == ""

    clone = tmp_path_factory.mktemp("clone")
    run_process("dvc", "remote", "add", "-d", "store", tmp_path_factory.mktemp("remote"))
    create_commit()
    run_process("dvc", "push")
    run_process("git", "clone", ".", clone)
    shutil.copy("数据 (1).csv", clone)
    run_process("dvc", "pull", cwd=clone)
    assert run_dvc("repro", "report", cwd=clone) == []

    unreachable_server = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{find_free_port()}"}
    experiment = "exp", "run", "--temp", "-n", "fewer", "-S", "explain.rows=30"
    assert run_dvc(*experiment, **unreachable_server) == ["explain", "report"]
    run_process("dvc", "exp", "apply", "fewer")
    assert run_dvc("repro", "publish") == []
    assert len(results.read_table(Artifact.SHAP)) == 30
    assert [run.data.params["explain.rows"] for run in get_logged_runs()[1]] == ["50", "30"]

    replace_in_file("conf/config.yaml", "test_size: 0.2", "test_size: 0.3")
    assert run_dvc("repro", "split") == ["split"]
    make_mixed_table(300).to_csv("数据 (1).csv", index=False)
    assert run_dvc("repro", "split") == ["split"]
    assert results.read_json(Artifact.SUMMARY)["rows"] == 300


def test_adopted_value_persists_until_its_own_key_is_edited():
    config_path = Path("conf/config.yaml")
    files.write_text(config_path, "seed: 3")
    files.write_text(
        PARAMS_PATH, "seed: 3\nmodel:\n  kernel: linear"
    )  # As `dvc exp run -S` writes it.
    configure_stages()
    for seed in (4, 5):
        files.write_text(config_path, f"seed: {seed}")
        assert configure_stages() == [f"seed: {seed - 1} -> {seed}"]
    files.write_text(config_path, "seed: 5\nmodel:\n  kernel: rbf")
    assert configure_stages() == ["model.kernel: linear -> rbf"]
