"""Header and layout detection, in training and at inference."""

import numpy as np
import pytest

from pipeline import InputError
from tests.io.tables import CSV_BODY, get_contents, parse_inference_file, parse_training_file


def test_r_style_row_names_are_parsed():
    lines = [f'"{k + 1}" {line.replace(",", " ")}\n' for k, line in enumerate(CSV_BODY.split())]
    result = parse_training_file('"a" "b" "y"\n' + "".join(lines), "t.txt")
    assert get_contents(result) == get_contents(parse_training_file("a,b,y\n" + CSV_BODY))
    assert parse_inference_file(result[0], '"a" "b"\n"7" 1.5 2\n').numeric.tolist() == [[1.5, 2]]


def test_survey_subheaders_are_skipped_with_a_note():
    top = 'a,b,y\nHow tidy?,How long?,Again?\n"{""id"":1}","{""id"":2}","{""id"":3}"\n'
    schema, data, report = parse_training_file(top + CSV_BODY)
    assert len(data) == 30
    assert len(report.notes) == 2
    assert len(parse_inference_file(schema, top + CSV_BODY)) == 30


def test_first_data_row_of_strings_is_kept():
    schema, data, _ = parse_training_file("a,b,y\ntbd,tbd,a\n" + CSV_BODY)
    assert len(data) == 31
    assert len(parse_inference_file(schema, "name,a,b\nAnn,tbd,tbd\nBob,0.5,1.2\nCy,-1,-2\n")) == 3


def test_inference_skips_units_row_and_keeps_all_missing_row():
    schema, _, _ = parse_training_file("a,b,y\n" + CSV_BODY)
    numbers = parse_inference_file(schema, "a,b\nkg,[cm]\n1,2\n,\n\n3,4\n").numeric
    np.testing.assert_array_equal(numbers, [[1, 2], [np.nan, np.nan], [3, 4]])


@pytest.mark.parametrize(
    "top", ["left,,right,,\nmean,sd,mean,sd,y\n", "left,,right,,y\nmean,sd,mean,sd,\n"]
)
def test_two_level_header_is_flattened(top):
    body = "".join(f"{k / 3},{k / 9},{line}\n" for k, line in enumerate(CSV_BODY.split()))
    schema, _, _ = parse_training_file(top + body)
    assert list(schema.column_types) == ["left mean", "left sd", "right mean", "right sd"]
    assert len(parse_inference_file(schema, top + body)) == 30


def test_numeric_column_names_are_recognized_at_inference():
    schema, _, _ = parse_training_file("900,920,y\n" + CSV_BODY)
    assert parse_inference_file(schema, "900,920\n0.5,0.6\n").numeric.tolist() == [[0.5, 0.6]]


def test_headerless_schema_detects_no_header_at_inference():
    schema, _, _ = parse_training_file(CSV_BODY, target="-1")
    assert len(parse_inference_file(schema, "tbd,tbd\n1,2\n3,4\n")) == 3
    assert len(parse_inference_file(schema, ",\n1,\n3,4\n5,6\n")) == 4


def test_short_rows_are_padded_with_missing_values():
    lines = [f"{'ab'[k % 2]},{k / 7}" + (f",{k / 3}" if k % 3 else "") for k in range(30)]
    _, data, report = parse_training_file("y,a,b\n" + "\n".join(lines))
    assert np.isnan(data.features.numeric).sum(axis=0).tolist() == [0, 10]
    assert len(report.notes) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,y,y\n" + CSV_BODY, "duplicate column names: 'y'"),
        ("a,y\n" + CSV_BODY * 2, "has 2 names, but most lines have 3 cells"),
        ("a,b,c,y\n" + CSV_BODY, "has 4 names, but most lines have 3 cells"),
        ("gene,1,2,3,4,5,6\ny,a,b,a,b,a,b\n" + "g,1,2,3,4,5,6\n" * 5, "samples are in columns"),
    ],
    ids=["repeated", "too few", "too many", "transposed"],
)
def test_invalid_header_is_rejected(content, message):
    with pytest.raises(InputError, match=message):
        parse_training_file(content)


def test_unnamed_first_column_can_be_the_target():
    lines = "".join(f"{'ab'[k % 2]},{k / 7},{k / 3}\n" for k in range(30))
    schema, _, _ = parse_training_file("a,b\n" + lines, target="0")
    assert list(schema.column_types) == ["a", "b"]
    assert parse_inference_file(schema, "a,b\n1,2\n").numeric.tolist() == [[1, 2]]
