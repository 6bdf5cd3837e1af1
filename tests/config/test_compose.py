import re
import shlex
from pathlib import Path

import pytest

from pipeline import InputError
from pipeline.config import config_files
from pipeline.config.compose import compose_config
from pipeline.config.schema import Settings, flatten_config
from pipeline.utils import files


def compose_flat(*overrides):
    return flatten_config(Settings.parse(compose_config(overrides)).to_dict())


def write_conf(text, name="config.yaml"):
    files.write_text(Path("conf", name), text)


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("data.target=类别", "类别"),
        ("data.path=my data (1).csv", "my data (1).csv"),
        ("data.target=1e3", "1e3"),
        ("data.target='a=b #1'", "a=b #1"),
        ("data.target=[kg]", "[kg]"),
        ("data.target=range(km)", "range(km)"),
        ("data.separator=,", ","),
        ("data.positive=${x}", "${x}"),
        ("data.drop=[weight (kg), 'a, b',>50K,007]", ["weight (kg)", "a, b", ">50K", "007"]),
        ("model.class_weight={欺诈:5, 'a:b': 0.5, 1:2:3}", {"欺诈": 5, "a:b": 0.5, "1:2": 3}),
        ("+data.kinds.zip.code=category", {"zip.code": "category"}),
        ("tune.metric=mcc", "mcc"),
    ],
)
def test_names_are_parsed_literally(override, value):
    key = ".".join(override.lstrip("+").split("=")[0].split(".")[:2])
    assert compose_flat(override)[key] == value


@pytest.mark.parametrize(
    ("override", "hint"),
    [
        ("tune.metrik=accuracy", "'tune.metric'"),
        ("kernel=rbf", "'model.kernel'"),
        ("model.C=1", "'tune.C'"),
        ("model.kernel=rfb", "'rbf'"),
        ("model.class_weight={a: -1}", "greater than 0"),
        ("model.class_weight={a: 1, b}", "{name: value}"),
        ("data=wien", "'wine'"),
        ("data=glob(*)", "-m"),
        ("experiment=quik", "'quick'"),
        ("split.folds=1", "greater than or equal to 2"),
        ("tune.C=[1,2]", "tune=grid"),
        ("seed=1,2", "-m"),
        ("seed=${nothing}", "'nothing' not found"),
        ("data.encoding=gkb", "not an encoding"),
        ("~data.group", "data.group=null"),
        ("hydra.run.dir=here", "out=DIRECTORY"),
    ],
)
def test_invalid_override_error_has_a_hint(override, hint):
    with pytest.raises(InputError, match=re.escape(hint)):
        compose_config([override])


def test_every_preset_is_valid_and_differs_from_the_defaults():
    assert all(
        compose_flat(f"experiment={name}") != compose_flat()
        for name in config_files.list_config_groups()["experiment"]
    )


def test_interpolation_resolves_overrides_for_any_key():
    write_conf("out: runs/${data.target}")
    values = compose_flat(
        "data.target=类别", "split.folds=3", "seed=${split.folds}", "data.sheet=s${seed}"
    )
    assert (values["out"], values["seed"], values["data.sheet"]) == ("runs/类别", 3, "s3")


def test_partial_config_merges_with_defaults_and_packaged_groups():
    write_conf('data:\n  drop_classes: ["no"]\nmodel:\n')
    values = compose_flat("tune=grid", "experiment=quick")
    assert (values["data.drop_classes"], values["tune.strategy"]) == (["no"], "grid")
    assert (values["split.folds"], values["split.test_size"]) == (3, 0.2)


def test_config_directory_may_contain_only_a_preset():
    write_conf("# @package _global_\nseed: 7", "experiment/mine.yaml")
    assert compose_flat("experiment=mine")["seed"] == 7


def test_default_preset_can_be_disabled():
    write_conf("defaults: [_self_, {experiment: quick}]\nseed: 1")
    assert (compose_flat()["split.folds"], compose_flat("experiment=null")["split.folds"]) == (3, 5)


def test_foreign_config_directory_is_ignored():
    write_conf("seed: 5\nmodel:\n  layers: 3\n  rate: 0.1")
    assert config_files.is_foreign()
    assert compose_flat()["seed"] == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data:\n  drop_classes: [no]", 'line 2: YAML reads no as False. Put it in quotes: "no"'),
        ("data:\n  positive: 010", "010 as 8"),
        ("data:\n  relabel: {a: 1.10}", "1.10 as 1.1"),
        ("model:\n  class_weight: {yes: 2}", "yes as True"),
        ("seed: [", "cannot be read"),
        ("seed: 1\ndata:\n  drop_clases: []", "'data.drop_classes'"),
    ],
)
def test_invalid_or_ambiguous_yaml_is_rejected(text, message):
    write_conf(text)
    with pytest.raises(InputError, match=re.escape(message)):
        compose_config([])


def test_unquoted_numbers_that_round_trip_are_valid_names():
    write_conf("data:\n  missing: [-9999]\n  positive: 1\nmodel:\n  class_weight: {1: 0.50}")
    values = compose_flat()
    assert (values["data.missing"], values["model.class_weight"]) == (["-9999"], {"1": 0.5})


@pytest.mark.parametrize(
    "overrides",
    [
        ["decision.cost={fraud: 8}", "decision.recall=0.9"],
        ["data.time=seen", "split.order=random"],
        ["data.test_path=test.csv", "split.test_size=0"],
    ],
)
def test_conflicting_settings_are_rejected(overrides):
    for override in overrides:
        compose_config([override])
    with pytest.raises(InputError, match="=null"):
        compose_config(overrides)


@pytest.mark.parametrize(
    ("overrides", "metric"),
    [
        ([], "balanced_accuracy"),
        (["decision.cost={bad: 8}"], "roc_auc"),
        (["decision.rate=0.1"], "average_precision"),
        (["decision.rate=0.1", "tune.metric=balanced_accuracy"], "balanced_accuracy"),
    ],
)
def test_auto_metric_depends_on_the_threshold_objective(overrides, metric):
    assert Settings.parse(compose_config(overrides)).metric == metric


@pytest.mark.parametrize(
    ("task", "override"),
    [
        ("regression", "model.smote=true"),
        ("regression", "decision.cost={a:2}"),
        ("regression", "data.positive=a"),
        ("regression", "tune.metric=roc_auc"),
        ("classification", "model.coverage=0.8"),
        ("classification", "tune.epsilon=[0.1]"),
        ("anomaly", "scale.method=weighted"),
        ("anomaly", "tune.C=[1]"),
        ("auto", "tune.nu=[0.1]"),
    ],
)
def test_setting_of_another_task_is_rejected_and_both_hints_work(task, override):
    overrides = [f"task={task}", "tune=grid", override]
    with pytest.raises(InputError, match=override.partition("=")[0]) as raised:
        compose_config(overrides)
    for hint in str(raised.value).partition("Set ")[2].removesuffix(".").split(", or "):
        compose_config([*overrides, *shlex.split(hint)])


def test_resolving_the_task_validates_the_settings_and_selects_the_metric():
    assert Settings().resolve_task("regression").metric == "rmse"
    settings = Settings.parse(compose_config(["tune.metric=mae"]))
    with pytest.raises(InputError, match="task=regression"):
        settings.resolve_task("classification")
