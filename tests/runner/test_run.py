"""Results are byte-identical across processes, job counts and interruptions."""

import signal
from pathlib import Path

from optuna import load_study
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna_dashboard import wsgi
from werkzeug.test import Client

from pipeline.artifacts.layout import STAGES, Artifact
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.runner.request import RunRequest
from pipeline.runner.run import run_pipeline
from tests.support import (
    get_logged_runs,
    make_classification_table,
    make_mixed_table,
    run_command,
    start_process,
    train,
    wait_until,
)


def test_results_do_not_depend_on_process_directory_or_job_count(store):
    in_process = train(make_mixed_table(), "compute.jobs=2", until="report")
    make_mixed_table().to_csv("copy.csv", index=False)
    run_command(
        "data.path=copy.csv", "data.target=y", "compute.jobs=1", "out=run", PYTHONHASHSEED="7"
    )
    in_subprocess = RunDirectory(Path("run"))
    assert [in_process.read_file_hashes(stage) for stage in STAGES] == [
        in_subprocess.read_file_hashes(stage) for stage in STAGES
    ]
    assert in_process.read_file_hashes("report") | {
        Artifact.REPORT: ""
    } == in_subprocess.read_file_hashes("report") | {Artifact.REPORT: ""}


def test_interrupted_search_resumes_to_the_same_result(store):
    make_classification_table(2000, 10, flip_y=0.2).to_csv("data.csv", index=False)
    overrides = [
        "data.path=data.csv",
        "data.target=y",
        "tune=tpe",
        "tune.trials=56",
        "compute.jobs=1",
    ]
    overrides += ["until=tune", "out=run"]

    def count_journal_lines():
        return sum(path.read_text().count("\n") for path in Path("studies").glob("*.log"))

    for signal_number, exit_code in (
        (signal.SIGINT, 130),
        (signal.SIGKILL, -9),
        (signal.SIGTERM, 143),
    ):
        min_line_count = count_journal_lines() + 8
        with start_process("pipeline", *overrides) as process:
            wait_until(lambda minimum=min_line_count: count_journal_lines() > minimum)
            process.send_signal(signal_number)
            assert process.wait() == exit_code
        assert "Traceback" not in process.log.read_text()
        assert not RunDirectory(Path("run")).is_finished("tune")
    assert [logged.info.status for logged in get_logged_runs()[1]] == ["KILLED"] * 3
    with next(Path("studies").glob("*.log")).open("a") as journal:
        journal.write('{"op_code": 4, "cut sh')
    resumed = run_pipeline(RunRequest.from_overrides(overrides))
    assert resumed.read_timings("tune")["resumed_trials"] >= 16
    assert resumed.read_file_hashes("tune") == train(None, *overrides).read_file_hashes("tune")


def test_study_is_resumed_only_for_the_same_data_and_metric():
    def run_search(table, *overrides):
        run = train(table, "tune=tpe", "compute.resume=true", "tune.trials=8", *overrides)
        return run.read_timings("tune")["resumed_trials"], run

    assert run_search(make_classification_table())[0] == 0
    resumed, extended_run = run_search(make_classification_table(), "tune.trials=16")
    assert resumed == 8
    assert extended_run.read_file_hashes("tune") == train(
        make_classification_table(), "tune=tpe", "tune.trials=16"
    ).read_file_hashes("tune")
    assert (
        run_search(make_classification_table(seed=1))[0]
        == run_search(make_classification_table(), "tune.metric=mcc")[0]
        == 0
    )
    storage = JournalStorage(
        JournalFileBackend(f"studies/{extended_run.read_timings('tune')['study']}")
    )
    study = load_study(study_name=None, storage=storage)
    assert study.best_value == extended_run.read_json(Artifact.BEST)["score"]
    assert len(Client(wsgi(storage)).get("/api/studies/0").json["trials"]) == 16
