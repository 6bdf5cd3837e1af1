"""The invariants of parsing: one reading per column, no value discarded, fallbacks announced."""

import re
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import InputError
from pipeline.config.override_parser import parse_value
from pipeline.data.identifiers import DropReason
from tests.io.tables import parse_column, parse_inference_file, parse_training_file

SEEDS = st.integers(0, 10**6)
ROW_COUNT = 100
# How each notation writes an integer from 1 to 999, and the value of that cell.
NOTATIONS = {
    "plain": (str, float),
    "dollar": ("${}".format, float),
    "yuan": ("¥{}".format, float),
    "euro": ("{} €".format, float),
    "percent": ("{}%".format, lambda value: value / 100),
    "kg": ("{} kg".format, float),
    "lb": ("{}lbs".format, float),
    "months": ("{} months".format, float),
    "duration": (lambda value: f"{value // 60}:{value % 60:02}:00", lambda value: value * 60),
}
# A plain number is in the unit or currency of the other cells.
IMPLIED_UNITS = {"dollar", "yuan", "euro", "kg", "lb", "months"}
DATE_FORMATS = [
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d%b%Y", "%d%b%Y:%H:%M:%S", "%Y-%m-%d-%H:%M:%S"),
    *("%a, %d %b %Y", "%B %d, %Y", "%b-%d-%Y", "%Y-%b-%d", "%Y%m%d %H:%M"),
]


def make_integers(seed):
    return np.random.default_rng(seed).choice(np.arange(1, 1000), ROW_COUNT, replace=False).tolist()


def parse_values(cells, **overrides):
    return parse_column(cells, **overrides)[1].features.numeric[:, 0]


def parse_new_values(schema, cells):
    content = "x,noise\n" + "".join(f'"{cell}",0\n' for cell in cells)
    return parse_inference_file(schema, content).numeric[:, 0]


def parse_hint(text, key):
    """Return the `data.<key>` hint in `text` as an argument of `parse_column`."""
    (override,) = shlex.split(re.search(rf"data\.{key}='[^']*'", str(text))[0])
    return {key: parse_value(*override.split("=", 1))}


@settings(max_examples=15)
@given(SEEDS, st.sampled_from(list(NOTATIONS)))
def test_one_notation_gives_the_same_values_in_training_and_inference(seed, notation):
    format_cell, get_value = NOTATIONS[notation]
    integers = make_integers(seed)
    cells = list(map(format_cell, integers))
    schema, data, _ = parse_column(cells)
    np.testing.assert_allclose(data.features.numeric[:, 0], list(map(get_value, integers)))
    assert parse_new_values(schema, cells[:1]) == data.features.numeric[0, 0]


@settings(max_examples=15)
@given(SEEDS, st.permutations(list(NOTATIONS)), st.integers(1, 49))
def test_two_notations_are_rejected_with_an_example_of_each(seed, notations, minority_count):
    majority, minority = notations[:2]
    is_implied = majority in IMPLIED_UNITS and minority == "plain"
    if is_implied or (majority == "plain" and minority in ("dollar", "yuan", "euro")):
        return
    integers = make_integers(seed)
    majority_cells = list(map(NOTATIONS[majority][0], integers))
    minority_cells = list(map(NOTATIONS[minority][0], integers[:minority_count]))
    with pytest.raises(InputError) as raised:
        parse_column(minority_cells + majority_cells[minority_count:])
    assert repr(minority_cells[0]) in str(raised.value)
    assert repr(majority_cells[minority_count]) in str(raised.value)
    with pytest.raises(InputError, match=re.escape(repr(minority_cells[0]))):
        parse_new_values(parse_column(majority_cells)[0], minority_cells)


@settings(max_examples=15)
@given(SEEDS, st.sampled_from(DATE_FORMATS))
def test_each_date_format_gives_the_same_days_in_training_and_inference(seed, date_format):
    days = 19_000 + np.array(make_integers(seed))
    cells = pd.to_datetime(days, unit="D").strftime(date_format)
    schema, data, _ = parse_column(cells)
    assert data.features.numeric[:, 0].tolist() == days.tolist()
    assert parse_new_values(schema, cells[:1]) == days[0]


def test_two_day_orders_are_rejected():
    with pytest.raises(InputError, match=r"'30/01/2024'.*'01/31/2024'"):
        parse_column(["30/01/2024", "31/01/2024", "02/03/2024"] * 9 + ["01/31/2024"])


def test_two_decimal_separators_are_rejected_beside_an_ambiguous_cell():
    cells = [f"{value}.5" for value in range(40)] + ["8,4"]
    assert parse_values(cells)[-1] == 8.4
    with pytest.raises(InputError, match=r"'0\.5', '8,4'.*data\.decimal"):
        parse_column([*cells, "1,234"])


@pytest.mark.parametrize(
    ("training", "cell", "expected"),
    [
        (["47:37", "3:20", "1:49:15"], "2:10", 130),
        (["47:37", "3:20"], "2:30:00", 9000),
        (["1:23.45", "2:03.10"], "2:10", 130),
        (["14:25", "8:05"], "2:10", 7800),
        (["14:25", "8:05"], "2:10:00", 7800),
        (["3:45", "4:10"], "1:05:00", None),
        (["1:49:15", "0:47:37"], "47:37", None),
    ],
)
def test_clock_format_is_inferred_and_stored(training, cell, expected):
    schema, _, _ = parse_column(training * 9)
    if expected is None:
        with pytest.raises(InputError, match=cell):
            parse_new_values(schema, [cell])
    else:
        assert parse_new_values(schema, [cell]) == expected


def test_parser_version_2_keeps_reading_each_cell_by_itself():
    schema = replace(parse_column(make_integers(0))[0], parser_version=2)
    values = parse_new_values(schema, ["47:37", "¥150", "5%", "65+", "$12.5k"])
    np.testing.assert_array_equal(values, [171_420, 150, 0.05, np.nan, np.nan])


@settings(max_examples=15)
@given(SEEDS, st.integers(1, 45))
def test_at_most_five_percent_of_a_column_is_imputed(seed, invalid_count):
    integers = make_integers(seed)
    invalid = (["tbd", "absent", "tbd"] * invalid_count)[:invalid_count]
    cells = invalid + integers[invalid_count:]
    if invalid_count <= 5:
        _, data, report = parse_column(cells)
        message = report.notes[0]
    else:
        with pytest.raises(InputError) as raised:
            parse_column(cells)
        message = str(raised.value)
        _, data, _ = parse_column(cells, **parse_hint(message, "missing"))
    assert re.search("'(tbd|absent)'", message)[1] == ("absent" if invalid_count == 2 else "tbd")
    assert data.features.numeric[invalid_count:, 0].tolist() == integers[invalid_count:]


def test_many_invalid_cells_are_rejected_at_inference():
    schema, _, _ = parse_column(make_integers(0))
    with pytest.raises(InputError, match=r"data\.missing='\[tbd\]'"):
        parse_new_values(schema, ["tbd", "1", "2"] * 30)


@pytest.mark.parametrize(
    ("template", "cell", "expected"),
    [
        ("{}", "65+", 65),
        ("{}", "12,34,567", 1_234_567),
        ("${}", "$12.5k", 12_500),
        ("${}", "($1,200.50)", -1200.5),
        ("{} years", "1 year", 1),
        ("{} years", "10+ years", 10),
        ("{}㎡", "92.5㎡", 92.5),
        ("{}元", "8127万元", 8127e4),
    ],
)
def test_decorated_number_is_not_discarded(template, cell, expected):
    assert parse_values([cell, *map(template.format, make_integers(0))])[0] == expected


@settings(max_examples=15)
@given(SEEDS, st.integers(1, 90))
def test_labeled_codes_of_a_scale_stay_numbers(seed, labeled_count):
    ratings = [0.0] * labeled_count + make_integers(seed)
    table = pd.DataFrame({"x": ratings, "y": np.resize([1.0, 2.0], len(ratings))})
    labels = {"x": {0: "Not at all"}, "y": {1: "no", 2: "yes"}}
    pyreadstat.write_sav(table, "t.sav", variable_value_labels=labels)
    schema, data, _ = parse_training_file(None, "t.sav")
    assert data.features.numeric[:, 0].tolist() == ratings
    assert sorted(schema.classes) == ["no", "yes"]
    assert parse_inference_file(schema, None, "t.sav").numeric[:, 0].tolist() == ratings


@settings(max_examples=15)
@given(
    SEEDS, st.sampled_from(["{0}w+{1}", "{0}-{1}千/月", "[{0}, {1}, 0.5]", "20{1}Q3", "Mar-{1}"])
)
def test_fallback_is_announced_with_a_working_override(seed, template):
    integers = make_integers(seed)
    cells = [template.format(value, 10 + value % 20) for value in integers]
    (note,) = [note for note in parse_column(cells)[2].notes if "'x'" in note]
    if "data.kinds" in note:
        assert parse_values(cells, **parse_hint(note, "kinds")).tolist() == integers
    else:
        assert (
            parse_column(cells, **parse_hint(note, "drop"))[2].dropped["x"] is DropReason.REQUESTED
        )


@pytest.mark.parametrize("template", ["{}A", "A{}", "0{:03}", "555-{}-0100", "flat {} on the road"])
def test_codes_and_text_get_no_fallback_note(template):
    cells = [template.format(value).replace("A", "ABC"[value % 3]) for value in make_integers(0)]
    assert parse_column(cells)[2].notes == []
