"""Dialect detection and parsing of delimited text."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import InputError
from pipeline.io.formats import delimited
from tests.io.tables import (
    CSV_BODY,
    decode_values,
    get_contents,
    parse_inference_file,
    parse_training_file,
)
from tests.support import make_classification_table

CATEGORIES = ["red", "北京", "a, b", 'say "hi"', "x;y", "café", "O'Neil", "two\nlines", 'a \\" b']
VARIATIONS = ["title", "empty rows", "trailing", "comma", "bom", "gzip", "units", "joined"]


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    strings=st.lists(st.sampled_from(CATEGORIES), min_size=2, max_size=4, unique=True),
    separator=st.sampled_from(",;\t| "),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    variations=st.sets(st.sampled_from(VARIATIONS)),
)
def test_random_table_round_trips_in_any_dialect(
    seed, strings, separator, quoting, ending, variations
):
    rng = np.random.default_rng(seed)
    numbers = (rng.normal(size=(30, 2)) * 100).round(2)
    categories = np.resize(strings, 30).tolist()
    labels = rng.permutation(np.resize(["yes", "no"], 30)).tolist()
    decimal_separator = "," if "comma" in variations else "."
    rows = [["a", "b", "kind", "y"]] + [
        [*(str(number).replace(".", decimal_separator) for number in pair), category, label]
        for pair, category, label in zip(numbers, categories, labels, strict=True)
    ]
    if "joined" in variations:
        rows.insert(20, rows[0])
    if "units" in variations:
        rows.insert(1, ["kg", "cm", "-", "-"])
    if "trailing" in variations:
        rows = [[*row, ""] for row in rows]
    if "empty rows" in variations:
        rows[5:5] = [[], [""] * len(rows[0])]
    text = io.StringIO(newline="")
    if "title" in variations:
        text.write("Survey of 2024\n\n")
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
    content = text.getvalue().replace("\n", ending)
    content = content.encode("utf-8-sig" if "bom" in variations else "utf-8")

    result = (
        parse_training_file(gzip.compress(content), "t.csv.gz")
        if "gzip" in variations
        else parse_training_file(content)
    )
    types = {"a": "numeric", "b": "numeric", "kind": "category"}
    categories = [category.replace("\n", " ") for category in categories]
    assert get_contents(result) == (types, numbers.tolist(), {"kind": categories}, labels)


def test_regular_file_is_parsed_by_arrow_alone(monkeypatch):
    monkeypatch.delattr(delimited, "_parse_with_csv_module")
    assert len(parse_training_file("a,b,y\n" + CSV_BODY.replace(",a", ',"a, c"'))[1]) == 30


def test_space_separated_file_without_header_is_parsed():
    table = make_classification_table(30, 3, n_informative=2).round(3)
    spaced = parse_training_file(table.to_string(index=False, header=False), target="-1")
    assert list(spaced[0].column_types) == ["0", "1", "2"]
    assert (
        get_contents(spaced)[1:] == get_contents(parse_training_file(table.to_csv(index=False)))[1:]
    )


def test_semicolon_separator_is_preferred_to_decimal_commas():
    german = CSV_BODY.replace(",", ";").replace(".", ",")
    assert get_contents(parse_training_file(german, target="-1")) == get_contents(
        parse_training_file(CSV_BODY, target="-1")
    )


@pytest.mark.parametrize(("separator", "character"), [("^", "^"), ("tab", "\t"), ("\\t", "\t")])
def test_explicit_separator_is_used_and_stored(separator, character):
    schema, data, _ = parse_training_file(
        ("a,b,y\n" + CSV_BODY).replace(",", character), separator=separator
    )
    assert len(data) == 30
    assert parse_inference_file(schema, f"a{character}b\n1{character}2\n").numeric.tolist() == [
        [1, 2]
    ]


@pytest.mark.parametrize("header", ["a,y,when\n", ""])
def test_time_in_the_last_column_is_not_libsvm(header):
    lines = "".join(f"{k / 7},{'ab'[k % 2]},10/{k + 1}/2024 12:{k + 10}\n" for k in range(30))
    assert list(parse_training_file(header + lines, target="1")[0].column_types.values()) == [
        "numeric",
        "date",
    ]


def test_next_dialect_is_tried_when_quoting_fails_after_the_sample():
    lines = [f"{k / 7},'{'SM'[k % 2]}',x,{'ab'[k % 2]}\n" for k in range(300)]
    assert (
        len(parse_training_file("a,size,note,y\n" + "".join(lines) + "1,'S',\"x, y\",a\n")[1])
        == 301
    )


def test_backslash_escaped_quotes_are_parsed():
    table = make_classification_table(30).assign(note=np.resize(['say "hi", twice', "plain"], 30))
    text = table.to_csv(index=False, escapechar="\\", doublequote=False, quoting=csv.QUOTE_ALL)
    assert (
        decode_values(parse_training_file(text)[1].features.categorical["note"])
        == table.note.tolist()
    )


def test_unbalanced_quotes_do_not_merge_lines():
    lines = [f"{'ab'[k % 2]}\tsome words about {k}\n" for k in range(40)]
    lines[10] = 'a\t"it begins here\n'
    lines[13] = 'b\tand ends here"\n'
    assert len(parse_training_file("".join(lines), "t.tsv", target="0")[1]) == 40


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("good, very good\nbad, so bad\n", ["good, very good", "bad, so bad"]),
        ("good, very good\n", ["good, very good"]),
        ('"good, very good"\n\nbad; no\n\n', ["good, very good", "", "bad; no"]),
        ("at 12:05\n", ["at 12:05"]),
    ],
)
def test_single_text_column_is_not_split_at_inference(lines, expected):
    table = pd.DataFrame({"review": [f"word {k} and more" for k in range(30)], "y": [0, 1] * 15})
    schema, _, _ = parse_training_file(table.to_csv(index=False))
    assert (
        decode_values(parse_inference_file(schema, f"review\n{lines}").categorical["review"])
        == expected
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,y\n" + CSV_BODY + "1,2,3,a\n" + CSV_BODY, "Line 32 has 4 cells"),
        ("a,b,y\n" + CSV_BODY + "1,a\n" + CSV_BODY, "Line 32 has 2 cells"),
        ('"a","b","y"\n' + CSV_BODY + '1,"2,a\n' + CSV_BODY, "Line 32 opens a quote"),
    ],
    ids=["long", "short", "quote"],
)
def test_malformed_line_error_has_line_number(content, message):
    with pytest.raises(InputError, match=message):
        parse_training_file(content)
