import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from pipeline.artifacts import stage_dependencies
from pipeline.artifacts.layout import STAGES_WITH_REPORT
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.config.compose import compose_config
from pipeline.config.fields import Section
from pipeline.config.schema import Settings, get_setting_fields
from pipeline.runner.run import compute_stages
from pipeline.utils.progress import Progress
from tests.support import make_mixed_table, run_process


def list_source_names(stage):
    return {
        path.relative_to(stage_dependencies.PACKAGE_DIRECTORY).as_posix()
        for path in stage_dependencies.list_stage_sources(stage)
    }


def test_stage_sources_include_every_loaded_module():
    script = """
import sys, pipeline.stages.split
print(*(m.__file__ for name, m in sys.modules.items() if name.startswith("pipeline.")), sep="\\n")
"""
    loaded = map(Path, run_process(sys.executable, "-c", script).splitlines())
    modules = {path for path in loaded if path.name != "__init__.py"}
    assert modules
    assert modules <= set(stage_dependencies.list_stage_sources("split"))


def test_stage_sources_include_lazy_imports():
    assert "io/formats/excel.py" in list_source_names("split")


def test_stage_sources_exclude_downstream_modules():
    assert "report/templates/page.html" in list_source_names("report")
    assert not any(
        name.startswith(("report/", "cli/", "tracking/")) for name in list_source_names("tune")
    )


def test_an_unlisted_setting_invalidates_every_stage():
    assert all(
        stage_dependencies.is_read_by_stage(stage, "novel.key") for stage in STAGES_WITH_REPORT
    )


def test_every_setting_read_by_a_stage_invalidates_it(monkeypatch):
    accesses = set()
    sections = {type(value): name for name, value in Settings() if isinstance(value, Section)}

    class StageTracker(Progress):
        stage = None

        @contextmanager
        def track_stage(self, name):
            self.stage = name
            yield
            self.stage = None

    def record_access(section, name):
        key = f"{sections.get(type(section))}.{name}"
        if tracker.stage and key in get_setting_fields():
            accesses.add((tracker.stage, key))
        return object.__getattribute__(section, name)

    def resolve_task_untracked(settings, task, resolve_task=Settings.resolve_task):
        """Validation reads every setting, and affects no result."""
        with patch.object(tracker, "stage", None):
            return resolve_task(settings, task)

    monkeypatch.setattr(Settings, "resolve_task", resolve_task_untracked)
    make_mixed_table(90).to_csv("table.csv", index=False)
    overrides = ["tune.trials=1", "tune.select=recall", "split.folds=3"]
    settings = Settings.parse(compose_config(["data.path=table.csv", "data.target=y", *overrides]))
    tracker = StageTracker()
    monkeypatch.setattr(Section, "__getattribute__", record_access, raising=False)
    compute_stages(settings, RunDirectory(Path("run")), tracker, STAGES_WITH_REPORT[:-1])
    assert ("tune", "tune.metric") in accesses
    # Execution settings, such as the thread count, affect no result.
    relevant = {
        (stage, key)
        for stage, key in accesses
        if stage_dependencies.is_read_by_stage("report", key)
    }
    assert {
        (stage, key)
        for stage, key in relevant
        if not stage_dependencies.is_read_by_stage(stage, key)
    } == set()
