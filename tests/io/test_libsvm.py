"""Parsing of LIBSVM files."""

import pytest

from pipeline import InputError
from tests.io.tables import parse_inference_file, parse_training_file

LINES = "".join(f"{k % 2:+} 1:{k} 3:{k * k % 7}\n" for k in range(40))


def test_inference_file_is_aligned_to_training_columns():
    schema, _, _ = parse_training_file(LINES, "train")
    assert schema.classes == ["+0", "+1"]
    assert parse_inference_file(schema, "+1 3:5\n1:2 9:4\n", "new").numeric.tolist() == [
        [0, 5],
        [2, 0],
    ]


def test_zero_based_file_is_rejected_after_one_based_training():
    schema, _, _ = parse_training_file(LINES, "train")
    with pytest.raises(InputError, match="index 0"):
        parse_inference_file(schema, "+1 0:2 2:5\n", "new")


@pytest.mark.parametrize(("line", "cause"), [("1,2 1:3", "only one"), ("1 1:x", "")])
def test_invalid_line_error_has_line_number(line, cause):
    with pytest.raises(InputError, match=f"Line 41 is not valid LIBSVM.*{cause}"):
        parse_training_file(LINES + line, "train")
