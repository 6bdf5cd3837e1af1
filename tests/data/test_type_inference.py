"""Column type inference and dropped columns."""

import numpy as np
import pandas as pd
import pytest

from pipeline import InputError
from pipeline.data.identifiers import DropReason
from tests.io.tables import decode_values, parse_column, parse_training_file
from tests.support import make_classification_table

RNG = np.random.default_rng(0)
RANDOM_INTEGERS = RNG.choice(400, 100, replace=False)
COLUMNS_BY_CASE = {
    "missing": ("numeric", RNG.choice(["?", "n/a", "", *map(str, range(40))], 100)),
    "clock": ("numeric", [f"{k % 24}:{k % 60:02}:00" for k in RANDOM_INTEGERS]),
    "area": ("numeric", [f"{k / 3:.1f}㎡" for k in RANDOM_INTEGERS]),
    "limit": ("numeric", [f"{k / 100}" if k > 150 else "<1.5" for k in RANDOM_INTEGERS]),
    "bands": ("category", ["<18", "18", ">18"] * 9),
    "codes": ("category", ["01", "02", "10"] * 9),
    "checkbox": ("category", ["1", "", ""] * 9),
    "seats": ("category", [f"{k % 9 + 1}{'ABC'[k % 3]}" for k in range(99)]),
    "chinese": ("text", ["".join(RNG.choice(list("服务很好不错太差了"), 12)) for _ in range(50)]),
    "dna": ("sequence", ["".join(RNG.choice(list("ACGT"), 30)) for _ in range(50)]),
}


@pytest.mark.parametrize("name", COLUMNS_BY_CASE)
def test_column_type_is_inferred(name):
    column_type, cells = COLUMNS_BY_CASE[name]
    assert parse_column(cells)[0].column_types["x"] == column_type


def test_declared_type_overrides_inference():
    assert (
        parse_column(COLUMNS_BY_CASE["missing"][1], kinds={"x": "category"})[0].column_types["x"]
        == "category"
    )
    with pytest.raises(InputError, match="cannot be numeric"):
        parse_column(["red", "blue"] * 9, kinds={"x": "numeric"})


def test_wan_multiplies_beside_plain_numbers():
    cells = [f"{k / 100}万" if k > 99 else f"{k * 100}" for k in RANDOM_INTEGERS]
    assert (
        parse_column(cells)[1].features.numeric[:, 0].tolist() == (RANDOM_INTEGERS * 100).tolist()
    )


@pytest.mark.parametrize("units", [(" g", " kg"), ("", "k")])
def test_mixed_units_are_rejected_with_a_quoted_hint(units):
    cells = [f"{k}{units[k % 2]}" for k in RANDOM_INTEGERS]
    with pytest.raises(InputError, match=r"different units.*data\.drop='\[cost \(\$USD\)\]'"):
        parse_column(cells, "cost ($USD)")


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("x", [1] * 20, DropReason.CONSTANT),
        ("x", [""] * 20, DropReason.EMPTY),
        ("x", range(20), DropReason.ROW_COUNTER),
        ("x", [f"P{k}" for k in RANDOM_INTEGERS], DropReason.UNIQUE_VALUES),
        ("customer_id", RANDOM_INTEGERS, DropReason.IDENTIFIER_NAME),
        ("Unnamed: 0.1", RANDOM_INTEGERS, DropReason.PANDAS_INDEX),
    ],
)
def test_uninformative_column_is_dropped_with_its_reason(name, cells, reason):
    assert parse_column(cells, name)[2].dropped[name] is reason


def test_index_of_concatenated_frames_is_dropped():
    pd.concat([make_classification_table(20, seed=seed) for seed in range(3)]).to_parquet(
        "t.parquet"
    )
    assert list(parse_training_file(None, "t.parquet")[2].dropped) == ["__index_level_0__"]


@pytest.mark.parametrize("name", ["CopyNumber", "body mass index", "Ticket No", "key"])
def test_column_is_not_dropped_by_name_alone(name):
    assert name in parse_column(RANDOM_INTEGERS, name)[0].column_types


def test_sentinels_are_reported_together_and_not_rewritten():
    _, data, report = parse_column([*(RANDOM_INTEGERS + 0.5), *[7777, 8888, 9999] * 3])
    assert "data.missing='[7777,8888,9999]'" in report.notes[0]
    assert data.features.numeric.max() == 9999


def test_rare_variant_is_merged_unless_the_column_is_kept():
    cells = ["Red"] * 10 + ["Blue"] * 10 + ["RED"]
    assert decode_values(parse_column(cells)[1].features.categorical["x"])[-1] == "Red"
    assert decode_values(parse_column(cells, keep=["x"])[1].features.categorical["x"])[-1] == "RED"


def test_infinite_value_is_rejected():
    with pytest.raises(InputError, match=r"'x'.*Row 2.*infinite"):
        parse_column([1.5, 2.5, "inf"])


def test_unique_account_number_is_an_identifier_but_an_amount_is_not():
    cells = 700_000_000 + RANDOM_INTEGERS * 7919
    assert parse_column(cells, "CLIENTNUM")[0].identifiers == ["CLIENTNUM"]
    assert "revenue" in parse_column(cells, "revenue")[0].column_types


def test_negative_codes_are_reported_but_a_negative_tail_is_not():
    counts = list(RANDOM_INTEGERS % 30)
    assert "data.missing='[-9,-8,-7]'" in parse_column(counts + [-7, -8, -9] * 15)[2].notes[0]
    assert parse_column([*counts, *[0, -1, -2] * 3])[2].notes == []


def test_months_are_dates_and_compact_dates_are_announced():
    assert parse_column(["Mar-2014", "Feb-2015"] * 9)[0].column_types["x"] == "date"
    cells = ["20230429", "20240101", "20230214"] * 9
    assert "data.kinds='{x: date}'" in parse_column(cells)[2].notes[0]
    assert parse_column(cells, kinds={"x": "date"})[1].features.numeric[0, 0] == 19_476
