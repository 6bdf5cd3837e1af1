import shlex
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.config.compose import compose_config
from pipeline.config.multirun import expand_sweep
from pipeline.utils.shell_quoting import format_override, quote_shell_argument

FRAGMENTS = [*"a类 ,:'\"[]{}()\\$%=\n\t", "null", "${seed}", "${", "choice(", "???", "007"]
names = st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join)


def round_trip_override(key, value):
    (argument,) = shlex.split(format_override(key, value))
    return compose_config([argument])["data"][key.removeprefix("data.")]


@settings(max_examples=25)
@given(st.lists(names, min_size=4, max_size=12))
def test_arbitrary_names_round_trip(texts):
    expected = dict(zip(["target", "group", "positive", "sheet"], texts, strict=False))
    expected |= {"drop": texts, "relabel": dict(zip(texts, reversed(texts), strict=True))}
    line = " ".join(format_override(f"data.{key}", value) for key, value in expected.items())
    overrides = shlex.split(line)
    data = compose_config(overrides)["data"]
    assert {key: data[key] for key in expected} == expected
    assert expand_sweep(overrides) == [overrides]


def test_list_and_bracketed_name_are_distinguished():
    assert round_trip_override("data.target", ["a", "b"]) == ["a", "b"]
    assert round_trip_override("data.target", "[a,b]") == "[a,b]"


def test_posix_shell_expands_nothing():
    texts = ["$(echo X)", "cost ($USD)", "`id`", "it's", "*", "~"]
    line = f"printf %s {format_override('data.drop', texts)}"
    argument = subprocess.run(["sh", "-c", line], capture_output=True, text=True).stdout
    assert compose_config([argument])["data"]["drop"] == texts


@pytest.mark.parametrize(
    ("text", "argument"),
    [
        (r"C:\data\类别.csv", r"C:\data\类别.csv"),
        ("R&D", '"R&D"'),
        (">50K", '">50K"'),
        ("a%PATH%b", '"a"^%"PATH"^%"b"'),
        ('5" & up', '"5"" & up"'),
        ("my runs\\", '"my runs\\\\"'),
    ],
)
def test_cmd_exe_quoting(text, argument, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        quoted = quote_shell_argument(text)
    assert quoted == argument
