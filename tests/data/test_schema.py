"""Parsing of inference data with the training schema."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import InputError
from pipeline.data.normalization import find_indices
from pipeline.io.raw_table import RawTable
from tests.io.tables import parse_column, parse_inference_file, parse_training_file

GERMAN = "pay;rate;y\n" + "".join(f"{k + 20}.141;{k},4;{'ab'[k % 2]}\n" for k in range(30))
AMERICAN = GERMAN.translate(str.maketrans(".,", ",."))


@pytest.mark.parametrize(("training", "cell"), [(GERMAN, "86.510"), (AMERICAN, "86,510")])
def test_single_row_uses_training_decimal_separator(training, cell):
    schema, _, _ = parse_training_file(training)
    assert parse_inference_file(schema, f"pay;rate\n{cell};5\n").numeric.tolist() == [[86_510, 5]]


def test_decimal_separator_is_inferred_from_numeric_columns_only():
    versions = ["1.10", "2.50", "beta"] * 10
    lines = [f"{k + 20}.141;{k}{'' if k % 3 else ',4'};{versions[k]};{k % 2}" for k in range(30)]
    assert (
        parse_training_file("pay;rate;version;y\n" + "\n".join(lines))[1].features.numeric[0, 0]
        == 20_141
    )


def test_other_decimal_separator_is_accepted_only_if_unambiguous():
    schema, _, _ = parse_training_file(AMERICAN)
    assert parse_inference_file(schema, "pay;rate\n86510;5,5\n").numeric.tolist() == [[86_510, 5.5]]
    with pytest.raises(InputError, match=r"'86\.510' in column 'pay'.*decimal=comma"):
        parse_inference_file(schema, "pay;rate\n86.510;5,5\n")
    assert parse_inference_file(schema.override_formats("comma"), None).numeric.tolist() == [
        [86_510, 5.5]
    ]


def test_parser_version_1_keeps_its_number_parsing():
    schema, _, _ = parse_training_file(GERMAN)
    old = replace(schema, parser_version=1, decimal_separator=None, units={"rate": "万"})
    numbers = parse_inference_file(old, "pay;rate\n86.510;5,35万\n1,5;<0,5\n").numeric
    np.testing.assert_array_equal(numbers, [[86_510, 5.35], [1.5, np.nan]])


def test_codes_passed_as_numbers_are_matched_or_rejected():
    assert find_indices(["1234", "1.1", "7"], ["01234", "1.10"]) == [0, 1, -1]
    schema, _, _ = parse_column(["01", "1", "02"] * 9)
    with pytest.raises(InputError, match=r"Column 'x': Got numbers"):
        schema.parse_features(RawTable.from_frame(pd.DataFrame({"x": [1], "noise": [0.5]})))


def test_all_string_values_in_numeric_column_are_rejected():
    schema, _, _ = parse_training_file(GERMAN)
    with pytest.raises(InputError, match="'pay': The type was numeric in training"):
        parse_inference_file(schema, "pay;rate\n" + "high;5\n" * 30)
