"""Class inference from the target column."""

import numpy as np
import pandas as pd
import pytest

from pipeline import InputError
from tests.io.tables import CSV_BODY, get_contents, parse_training_file


def count_classes(counts, **overrides):
    labels = np.repeat(list(counts), list(counts.values()))
    table = pd.DataFrame({"a": np.arange(len(labels)) / 7, "y": labels})
    schema, data, _ = parse_training_file(table.to_csv(index=False), **overrides)
    return dict(zip(schema.classes, np.bincount(data.target.values), strict=True))


@pytest.mark.parametrize(
    "counts",
    [
        {"None": 9, "NA": 9, "Yes": 9},
        {"CM7": 9, "Cm7": 9, "G7": 9},
        {"1": 9, "1,000": 9, "5": 9},
        {"AA": 40, "Aa": 9, "aa": 3},
    ],
)
def test_labels_are_kept_as_written(counts):
    assert count_classes(counts) == counts


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"Yes": 10, "yes ": 1, "YES": 1, "No": 9, "": 1}, {"Yes": 12, "No": 9}),
        ({"0": 9, "1": 9, "NA": 3}, {"0": 9, "1": 9}),
        ({"no": 9, "yes": 9, "?": 3}, {"no": 9, "yes": 9}),
    ],
)
def test_label_variants_are_merged_unless_the_target_is_kept(counts, expected):
    assert count_classes(counts) == expected
    assert len(count_classes(counts, keep=["y"])) > 2


def test_numerically_equal_labels_are_one_class():
    assert count_classes({"1": 9, "1.0": 8, "0": 9}) == {"1": 17, "0": 9}


def test_label_type_is_consistent_across_batches():
    assert parse_training_file("a,y\n" + "0.5,1\n1.5,1\n" * 400_000 + "2.5,x\n")[0].classes == [
        "1",
        "x",
    ]


def test_one_hot_target_is_decoded():
    text = "a,dent,rust\n0.5,1,0\n1.5,0,1\n2.5,0,0\n3.5,True,False\n"
    types, _, _, labels = get_contents(parse_training_file(text, target=["dent", "rust"]))
    assert list(types) == ["a"]
    assert labels == ["dent", "rust", "dent"]
    with pytest.raises(InputError, match="Row 4 has a 1 in 'dent', 'rust'"):
        parse_training_file(text + "4.5,1,1\n", target=["dent", "rust"])
    with pytest.raises(InputError, match="0 or 1, but 'a' contains"):
        parse_training_file(text, target=["a", "rust"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,y\n" + CSV_BODY.replace("b", "a"), "only the class 'a'"),
        ("a,b,label\n" + CSV_BODY, "no column 'y'.*Likely targets: 'label'"),
        ("a,y\n" + "".join(f"{k / 7},{k % 100}\n" for k in range(300)), "regression.*many_classes"),
    ],
    ids=["one class", "absent", "measured"],
)
def test_invalid_target_is_rejected(content, message):
    with pytest.raises(InputError, match=message):
        parse_training_file(content)
