import shlex

import pytest
from mlflow import MlflowClient, MlflowException

from pipeline import InputError
from pipeline.config.schema import TrackingSettings
from pipeline.runner.request import resolve_settings
from pipeline.tracking.run_names import (
    build_run_name,
    get_experiment_name,
    to_overrides,
    validate_tracking_names,
)


def test_run_name_starts_with_the_changed_settings():
    overrides = [
        "data.path=in/my table.csv",
        "data.target=y",
        "model.kernel=linear",
        "seed=2",
        "out=r",
    ]
    run_name = build_run_name(resolve_settings(overrides), overrides)
    assert run_name.name == "linear seed=2 my table.csv"
    assert run_name.changed == "model.kernel=linear seed=2"
    assert shlex.split(run_name.command)[3:] == overrides


def test_to_overrides_round_trips():
    overrides = [
        "data.path=a, b.csv",
        "data.drop=['x,y']",
        "model.class_weight={no: 2}",
        "tune=grid",
    ]
    settings = resolve_settings([*overrides, "tune.C=[1,2]", "model.smote=true"])
    assert resolve_settings(to_overrides(settings)) == settings


def test_experiment_variable_applies_unless_the_setting_is_changed(monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "team")
    assert get_experiment_name(TrackingSettings()) == "team"
    assert get_experiment_name(TrackingSettings(experiment="mine")) == "mine"


def test_name_validation_matches_mlflow(store):
    client = MlflowClient(f"sqlite:///{store}")
    models = ["a/b", "a:b", "..a", " ", "风险 (1)", "a.b"]
    aliases = ["latest", "LATEST", "v1", "V20", "a b", "v1b", "上线", "a-b_c"]
    for number, (name, alias) in enumerate(
        [(m, "live") for m in models] + [("", a) for a in aliases]
    ):
        tracking = TrackingSettings(register=name or f"m{number}", alias=alias)
        try:
            client.create_registered_model(tracking.register_as)
            client.create_model_version(tracking.register_as, "here")
            client.set_registered_model_alias(tracking.register_as, alias, 1)
        except MlflowException:
            with pytest.raises(InputError):
                validate_tracking_names(tracking)
        else:
            validate_tracking_names(tracking)
