from pathlib import Path

from pipeline.config.compose import compose_config
from pipeline.config.editing import render_edited_config
from pipeline.config.schema import get_setting_fields
from pipeline.utils import files


def test_edited_config_reproduces_the_overrides_and_keeps_comments():
    overrides = ["experiment=quick", "split.folds=4", "tune=grid", "data.drop=[no,010,a${b},类别]"]
    overrides += ["data.kinds.zip=category", "model.class_weight={yes: 2}", "seed=3"]
    expected = compose_config(overrides)
    for name, text in render_edited_config(overrides).items():
        files.write_text(Path("conf", name), text)
    assert compose_config([]) == expected
    assert get_setting_fields()["data.drop"].description in Path("conf/config.yaml").read_text(
        "utf-8"
    )
