"""Hints in error messages work as printed, and names in settings must match the data."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from pipeline import InputError
from pipeline.config.compose import compose_config
from pipeline.config.schema import Settings
from pipeline.data.dataset import load_dataset
from pipeline.io.formats import binary
from pipeline.io.input_file import InputFile
from pipeline.io.size_limits import MAX_COLUMNS
from pipeline.tasks.classification.labels import LabelParser
from tests.support import ONE_CELL, make_classification_table, run_cli, train

ROW_COUNT = 120


def make_table(labels=("cat", "dog"), **columns):
    table = make_classification_table(ROW_COUNT).assign(y=np.resize(labels, ROW_COUNT))
    return table.assign(**{name: np.resize(values, ROW_COUNT) for name, values in columns.items()})


def load_table(table, *overrides):
    table.to_csv("table.csv", index=False)
    values = compose_config(["data.path=table.csv", "data.target=y", *overrides])
    return load_dataset(Settings.parse(values).data, LabelParser())


def extract_hint(error, key):
    """Return the first `key=value` in the message, as a POSIX shell would pass it."""
    (hint,) = shlex.split(re.search(rf"{re.escape(key)}=(?:'[^']*'|[\w-])+", str(error))[0])
    return hint


MIXED_UNITS = [f"{value} {('kg', 'lb')[value % 3 == 0]}" for value in range(1, 41)]
HINT_CASES = {
    "infinite values": (make_table(x0=[*range(50), np.inf, -np.inf]), [], "data.missing"),
    "mixed units": (make_table(a=MIXED_UNITS), [], "data.kinds"),
    "second kind": (
        make_table(a=MIXED_UNITS, b=MIXED_UNITS),
        ["data.kinds={a: category}"],
        "data.kinds",
    ),
    "second drop": (make_table(a=MIXED_UNITS, b=MIXED_UNITS), ["data.drop=[a]"], "data.drop"),
    "rare classes": (
        make_table(["cat", "dog"] * 58 + ["p", "q", "r, s", "t"]),
        ["data.drop_classes=[p]"],
        "data.drop_classes",
    ),
    "ambiguous decimal": (
        make_table(a=[f"{value},{value + 101}" for value in range(1, ROW_COUNT + 1)])[["a", "y"]],
        [],
        "data.decimal",
    ),
    "ambiguous date": (
        make_table(a=[f"0{day}/0{month}/2024" for day in range(1, 8) for month in range(1, 8)]),
        [],
        "data.day_first",
    ),
}


@pytest.mark.parametrize(("table", "overrides", "key"), HINT_CASES.values(), ids=HINT_CASES)
def test_training_hint_resolves_the_error(table, overrides, key):
    with pytest.raises(InputError) as raised:
        train(table, *overrides, until="split")
    train(table, *overrides, extract_hint(raised.value, key), until="split")


def test_unknown_test_class_hint_covers_all_classes():
    make_table(["cat", "dog", "owl", "emu", "yak"]).to_csv("test.csv", index=False)
    arguments = (make_table(), "data.test_path=test.csv", "data.drop_classes=[owl]")
    with pytest.raises(InputError) as raised:
        load_table(*arguments)
    dataset = load_table(*arguments, extract_hint(raised.value, "data.drop_classes"))
    assert len(dataset.test) == ROW_COUNT * 2 // 5


def test_predict_hints_resolve_the_errors():
    run = train(make_classification_table(ROW_COUNT), *ONE_CELL, until="evaluate")
    table = make_table(x0=[1, np.inf], x1=[-np.inf, 2], note=["备注"])
    table.to_csv("new.csv", index=False, encoding="gbk")
    arguments = ["predict", f"model={run.root}", "input=new.csv", "output=scored.csv"]
    for key in ("encoding", "missing", "missing"):
        with pytest.raises(InputError) as raised:
            run_cli(*arguments)
        arguments.append(extract_hint(raised.value, f"data.{key}"))
    run_cli(*arguments)
    assert len(Path("scored.csv").read_text("utf-8").splitlines()) == ROW_COUNT + 1


@pytest.mark.parametrize(
    "overrides",
    [
        "data.drop=[colr]",
        "data.keep=[colr]",
        "data.kinds={colr:category}",
        "data.group=colr",
        "data.time=colr",
        "evaluate.by=[colr]",
        "data.positive=dgo",
        "data.relabel={dgo:cat}",
        "data.drop_classes=[dgo]",
        "model.class_weight={dgo:2}",
        "decision.cost={dgo:2}",
        "tune.select=recall tune.recall_of=dgo",
    ],
)
def test_unknown_name_is_rejected_with_the_nearest_name(overrides):
    expected = "color" if "colr" in overrides else "dog"
    with pytest.raises(InputError, match=f"Did you mean '{expected}'"):
        train(make_table(color=["red", "green", "blue"]), *ONE_CELL, *overrides.split())


def test_drop_classes_is_case_sensitive():
    labels = ["Cm7", "CM7", "G"]
    make_table(labels).to_csv("test.csv", index=False)
    overrides = ("data.keep=[y]", "data.drop_classes=[Cm7]", "data.test_path=test.csv")
    dataset = load_table(make_table(labels), *overrides)
    assert sorted(dataset.schema.classes) == ["CM7", "G"]
    assert len(dataset.data) == len(dataset.test) == ROW_COUNT * 2 // 3


def test_missing_values_apply_to_features_only():
    table = make_table([7, 8, 9], x0=range(10), patient=range(10), day=range(10))
    dataset = load_table(table, "data.missing=[9]", "data.group=patient", "data.time=day")
    assert dataset.schema.classes == ["7", "8", "9"]
    assert len(np.unique(dataset.data.groups)) == len(np.unique(dataset.data.time.values)) == 10
    assert np.isnan(dataset.data.features.numeric[:, 0]).sum() == ROW_COUNT // 10


@pytest.mark.parametrize("template", ["{0}.{1}", "{1:02}.{0}", "{1}/{0}", "{0}-{1}", "{0}年{1}月"])
def test_months_are_ordered_chronologically(template):
    months = [template.format(year, month) for year in (2023, 2024) for month in range(1, 13)]
    dataset = load_table(make_table(month=months), "data.time=month")
    assert np.all(np.diff(dataset.data.time.values[: len(months)]) > 0)


def test_json_lines_column_limit_is_checked_while_reading():
    lines = [f'{{"k{index}": 1}}\n' for index in range(MAX_COLUMNS + 1)]
    Path("wide.jsonl").write_text("".join(lines) + "not JSON")
    with pytest.raises(InputError, match="columns"):
        next(binary.read_json_lines(InputFile(Path("wide.jsonl"))))


def test_section_name_suggests_its_first_setting():
    with pytest.raises(InputError, match=r"Did you mean 'scale\.method'"):
        compose_config(["scale=standard"])
