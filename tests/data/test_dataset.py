"""A training file with its groups and its test file."""

import pytest

from pipeline import InputError
from pipeline.data.dataset import load_dataset
from pipeline.tasks.classification.labels import LabelParser
from tests.io.tables import CSV_BODY, make_settings, write_file


def test_na_is_a_group_name_and_missing_groups_are_marked():
    names = ["NA", "EU", "eu", "", "NA", ""] * 5
    lines = [f"{name},{line}\n" for name, line in zip(names, CSV_BODY.split(), strict=True)]
    dataset = load_dataset(
        make_settings("region,a,b,y\n" + "".join(lines), group="region"), LabelParser()
    )
    groups = dataset.data.groups
    assert groups[0] == groups[4] != groups[1] == groups[2]
    assert dataset.data.has_leaked_group.sum() == 10


def test_test_labels_are_read_as_in_training_with_a_note():
    test = write_file("|second part\n1,2,b.\n3,4,a.\n5,6,NA\n", "test.csv")
    dataset = load_dataset(make_settings(CSV_BODY, target="-1", test_path=test), LabelParser())
    assert dataset.test.target.values.tolist() == [1, 0]
    assert any("'a.' as 'a'" in note for note in dataset.report.notes)


def test_unknown_test_label_is_rejected():
    test = write_file("a,b,y\n1,2,c\n", "test.csv")
    with pytest.raises(InputError, match=r"test\.csv: The labels 'c' are not"):
        load_dataset(make_settings("a,b,y\n" + CSV_BODY, test_path=test), LabelParser())
