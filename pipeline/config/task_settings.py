"""The settings and metrics that apply to only some tasks."""

from typing import Any

METRICS_BY_TASK: dict[str, tuple[str, ...]] = {  # The default comes first.
    "classification": (
        *("balanced_accuracy", "accuracy", "f1_macro"),
        *("roc_auc", "average_precision", "mcc"),
    ),
    "regression": ("rmse", "mae", "r2"),
    "anomaly": ("roc_auc", "average_precision"),
}

# A key, or one `key=value`, and its tasks. An unlisted setting applies to every task.
_TASKS_BY_SETTING: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(
        (
            *("data.many_classes", "model.multiclass", "model.class_weight", "model.smote"),
            *("tune.select=recall", "tune.recall_of", "tune.max_loss"),
            *("decision.cost", "decision.precision", "decision.recall"),
            *("model.loss=hinge", "model.loss=squared_hinge"),
        ),
        ("classification",),
    ),
    **dict.fromkeys(
        ("data.positive", "data.relabel", "data.drop_classes", "decision.rate"),
        ("classification", "anomaly"),
    ),
    **dict.fromkeys(
        (
            *("scale.method=weighted", "scale.select", "tune.C", "model.refit", "model.monotone"),
            *("model.kernel=linear", "model.kernel=poly", "model.kernel=sum"),
            *("model.solver=linear", "model.solver=nystroem"),
        ),
        ("classification", "regression"),
    ),
    "model.loss=epsilon_insensitive": ("regression",),
    "model.loss=squared_epsilon_insensitive": ("regression",),
    "model.coverage": ("regression",),
    "tune.epsilon": ("regression",),
    "tune.nu": ("anomaly",),
}


def get_applicable_tasks(key: str, value: Any) -> tuple[str, ...]:
    """Return the tasks to which the setting `key` applies with this `value`."""
    if key == "tune.metric" and value != "auto":
        return tuple(task for task, metrics in METRICS_BY_TASK.items() if value in metrics)
    tasks = _TASKS_BY_SETTING.get(key, tuple(METRICS_BY_TASK))
    return _TASKS_BY_SETTING.get(f"{key}={value}", tasks)
