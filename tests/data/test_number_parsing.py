"""Number formats, units and decimal separators."""

import numpy as np
import pytest

from pipeline import InputError
from pipeline.data.column_types import make_string_column
from pipeline.data.number_parsing import NumberFormat, to_numbers

VALUES_BY_CELL = {
    "1,234.5": 1234.5,
    "1 234": 1234,
    "8,4": 8.4,
    "$ 12": 12,
    "(3.5)": -3.5,
    "3.5-": -3.5,
    "−２": -2,
    "36%": 0.36,
    "<0.5": 0.5,
    "≥ 90": 90,
    "5.35万": 53_500,
    "10万+": 100_000,
    "¥1.24亿": 124_000_000,
    "2万亿": 2e12,
    "14:25": 51_900,
    "12:05:08 AM": 308,
    "2:00 pm": 50_400,
    "1 day, 2:00:00.5": 93_600.5,
    "n/a": np.nan,
    "tbd": np.nan,
}


def test_parsed_value_is_independent_of_other_cells():
    number_format = NumberFormat(".")
    together = to_numbers(make_string_column(list(VALUES_BY_CELL)), number_format)
    alone = [
        to_numbers(make_string_column([cell]), number_format).values[0] for cell in VALUES_BY_CELL
    ]
    np.testing.assert_array_equal(together.values, list(VALUES_BY_CELL.values()))
    np.testing.assert_array_equal(alone, together.values)
    assert together.invalid_rows.tolist() == [len(VALUES_BY_CELL) - 1]


def test_decimal_separator_disambiguates_thousands():
    cells = make_string_column(["1,234", "1.234"])
    assert to_numbers(cells, NumberFormat(".")).values.tolist() == [1234, 1.234]
    assert to_numbers(cells, NumberFormat(",")).values.tolist() == [1.234, 1234]
    with pytest.raises(InputError, match=r"'1,234'.*data\.decimal"):
        to_numbers(cells, NumberFormat())
