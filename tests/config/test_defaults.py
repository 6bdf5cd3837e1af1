from pipeline.config.compose import compose_config
from pipeline.config.defaults import render_default_config
from pipeline.config.schema import Settings, get_setting_fields
from pipeline.utils import files
from tests.support import ROOT


def test_committed_config_files_match_the_schema():
    advice = "Run .ci/write-settings"
    assert (ROOT / "conf/config.yaml").read_text("utf-8") == render_default_config(), advice
    assert files.read_yaml(ROOT / "params.yaml") == compose_config([]), advice


def test_packaged_config_equals_the_defaults():
    assert Settings.parse(compose_config([])) == Settings()


def test_every_setting_has_a_one_line_description():
    assert all(
        field.description and "\n" not in field.description
        for field in get_setting_fields().values()
    )
