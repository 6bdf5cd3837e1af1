"""ARFF, as Weka reads it."""

import pytest

from pipeline import InputError
from tests.io.tables import decode_values, get_contents, parse_inference_file, parse_training_file


def make_arff(column_type, cells):
    head = f"@relation r\n@attribute 'the a' {column_type}\n@ATTRIBUTE class {{no, yes}}\n@data\n"
    return head + "".join(
        f"{cell},{['no', 'yes'][index % 2]}\n" for index, cell in enumerate(cells)
    )


def parse_arff(text):
    return parse_training_file(text, "t.arff", target=None)


def test_integer_attribute_is_not_truncated():
    assert get_contents(parse_arff(make_arff("integer", [0.942, "?", 2])))[1] == [
        [0.942],
        [-1e9],
        [2],
    ]


@pytest.mark.parametrize(
    ("column_type", "cells"),
    [
        ('date "yy-MM-dd"', ["70-01-02", "70-01-13"]),
        ("date \"dd/MM/yyyy'T'HH\"", ["02/01/1970T00", "13/01/1970T00"]),
        ('date "d/M/yyyy H:m:s z"', ["'2/1/1970 0:0:0 UTC'", "'13/1/1970 0:0:0 GMT'"]),
        ("date", ["1970-01-02T00:00:00", "1970-01-13T00:00:00"]),
    ],
)
def test_dates_follow_their_declared_format(column_type, cells):
    assert get_contents(parse_arff(make_arff(column_type, cells)))[1] == [[1], [12]]


def test_declared_category_is_never_missing():
    schema, data, _ = parse_arff(make_arff("{none,'a, b'}", ["none", "'a, b'", "?"]))
    assert decode_values(data.features.categorical["the a"]) == ["none", "a, b", ""]
    assert decode_values(
        parse_inference_file(schema, "the a,b\nnone,1\nNA,1\n").categorical["the a"]
    ) == ["none", ""]


def test_comments_weights_and_sparse_rows_are_parsed():
    categories = ",".join(f"v{k}" for k in range(40))
    text = (
        make_arff(f"{{{categories}}} % the region", ["v1"])
        + "v2 yes % checked\nv3,no,{2}\n{1 yes}\n"
    )
    _, _, strings, labels = get_contents(parse_arff(text))
    assert strings == {"the a": ["v1", "v2", "v3", "v0"]}
    assert labels == ["no", "yes", "no", "yes"]


@pytest.mark.parametrize("line", ["1,maybe", "one,no", "1,2,no", "{7 1}"])
def test_invalid_line_error_has_line_number(line):
    with pytest.raises(InputError, match="Line 7 is not valid ARFF"):
        parse_arff(make_arff("numeric", [1, 2]) + line)
