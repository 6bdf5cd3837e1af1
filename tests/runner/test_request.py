from pathlib import Path

import pytest

from pipeline import InputError
from pipeline.runner.request import RunRequest
from pipeline.utils import files
from tests.support import ROOT, make_classification_table, train


def test_from_inherits_settings_except_out_and_registry_names(monkeypatch):
    make_classification_table().assign(**{"${seed}": 1}).to_csv("table.csv", index=False)
    overrides = (
        "seed=4",
        'data.drop="${seed}"',
        "out=there",
        "tracking.register=m",
        "tracking.alias=a",
    )
    base_run = train("table.csv", *overrides, until="split")
    files.write_text(Path("elsewhere/conf/config.yaml"), "split:\n  folds: 9")
    monkeypatch.chdir("elsewhere")
    settings = RunRequest.from_overrides(
        [f"from={base_run.root}", "model.kernel=linear", "tune=grid"]
    ).settings
    assert (settings.seed, settings.split.folds, settings.data.drop) == (4, 5, ["${seed}"])
    assert (settings.model.kernel, settings.tune.strategy) == ("linear", "grid")
    assert (settings.out, settings.tracking.alias) == (None, None)
    assert Path(settings.data.path).samefile("../table.csv")


def test_from_accepts_a_run_of_format_1():
    settings = RunRequest.from_overrides([f"from={ROOT / 'tests/format_1/run'}"]).settings
    assert (Path(settings.data.path).name, settings.model.kernel) == ("table.csv", "rbf")


@pytest.mark.parametrize(
    "overrides",
    [["tracking.register=m", "tracking.alias=latest"], ["data.path=absent.csv"], ["from=absent"]],
)
def test_invalid_request_raises_before_the_run_starts(overrides):
    with pytest.raises(InputError, match=overrides[-1].partition("=")[2]):
        RunRequest.from_overrides(overrides)
