"""Misses and false alarms of group detection, and the size of a grouped test set."""

import numpy as np
import pytest

from experiments.group_detection import FAMILIES, is_detection_wrong
from pipeline.utils.errors import InputError
from tests.splitting.tables import (
    compute_split_group_fraction,
    has_independent_rows,
    make_grouped_table,
    make_noise_table,
    split_frame,
)


@pytest.mark.parametrize("family", FAMILIES)
def test_subjects_are_grouped_and_independent_rows_are_not(family):
    assert not is_detection_wrong(*FAMILIES[family](np.random.default_rng(0)))


def test_subclass_of_the_target_stops_the_run_until_it_is_dropped():
    table, subclass = make_grouped_table(group_count=10, group_size=60, jitter=0.5, column_count=5)
    table["pattern"] = subclass
    with pytest.raises(InputError, match=r"data.drop=.*pattern.*data.group=pattern"):
        split_frame(table)
    assert has_independent_rows(split_frame(table, data={"drop": ["pattern"]}))


def test_sampling_weight_is_refused_as_a_feature():
    table = make_noise_table().assign(sample_weight=np.arange(200) % 7)
    with pytest.raises(InputError, match=r"data.drop=.*sample_weight"):
        split_frame(table)
    assert (
        "sample_weight"
        in split_frame(table, data={"keep": ["sample_weight"]}).dataset.schema.column_types
    )


def test_uneven_groups_give_nested_cross_validation_instead_of_a_tiny_test_set():
    sizes = [40, 2, 1, 1, 30, 1, 2, 1]
    table = make_noise_table(sum(sizes)).assign(y=np.repeat([0] * 4 + [1] * 4, sizes))
    table["site"] = np.repeat(list("abcdefgh"), sizes)
    assert len(split_frame(table, data={"group": "site"}).test) == 0


def test_grouped_test_set_has_the_requested_fraction_of_rows():
    sizes = np.random.default_rng(0).geometric(0.1, 60)
    table = make_noise_table(sizes.sum()).assign(site=np.repeat(np.arange(60), sizes))
    table["y"] = table.site % 2
    split = split_frame(table, data={"group": "site"})
    assert len(split.test) / len(table) == pytest.approx(0.2, abs=0.05)


ID_FORMATS = {"strings": lambda groups: [f"P{k}" for k in groups], "numbers": lambda groups: groups}


@pytest.mark.parametrize("id_format", ID_FORMATS)
@pytest.mark.parametrize(
    ("name", "group_size", "jitter"),
    [("patient_id", 2, 5), ("患者编号", 10, 5), ("subject", 6, 5), ("k", 3, 5), ("k", 8, 0.7)],
)
def test_repeated_identifier_groups_its_rows_and_is_dropped(name, group_size, jitter, id_format):
    table, groups = make_grouped_table(group_size=group_size, jitter=jitter)
    split = split_frame(table.assign(**{name: ID_FORMATS[id_format](groups)}))
    assert compute_split_group_fraction(split, groups) == 0
    assert name not in split.dataset.schema.column_types
    assert name in split.dataset.schema.identifiers
    assert split.training.data.features.numeric.shape[1] == 8
    assert "data.keep=" in split.notes["groups"]


def test_named_identifier_groups_rows_despite_varying_labels_or_being_dropped():
    table, groups = make_grouped_table(group_size=6, jitter=0.7)
    table = table.assign(y=np.arange(len(table)) % 2, user_id=groups)
    assert compute_split_group_fraction(split_frame(table), groups) == 0
    assert compute_split_group_fraction(split_frame(table, data={"drop": ["user_id"]}), groups) == 0


def test_data_keep_retains_the_column_and_disables_grouping():
    table, groups = make_grouped_table(jitter=5)
    split = split_frame(table.assign(shop_id=groups), data={"keep": ["shop_id"]})
    assert has_independent_rows(split)
    assert "shop_id" in split.dataset.schema.column_types


def test_too_few_groups_error_names_the_override_that_disables_grouping():
    table, groups = make_grouped_table(group_count=12, group_size=10, jitter=5)
    with pytest.raises(InputError, match=r"(?s)drop_classes=.*data\.keep=.*patient_id"):
        split_frame(table.assign(patient_id=groups, y=groups < 2))


def test_categories_and_measurements_are_not_group_keys():
    rng = np.random.default_rng(1)
    table = make_noise_table(2000)
    shops = rng.integers(100, size=2000)
    table["shop"] = ID_FORMATS["strings"](shops)
    table["region_id"] = rng.integers(30, size=2000)
    assert has_independent_rows(
        split_frame(table.assign(y=(shops % 2 == 0) ^ (rng.random(2000) < 0.1)))
    )
    income = rng.integers(600, size=2000)
    assert has_independent_rows(split_frame(table.assign(income=income, y=income > 300)))


@pytest.mark.parametrize("id_format", ID_FORMATS)
@pytest.mark.parametrize(("name", "is_subject"), [("shop_id", False), ("customer_id", True)])
def test_long_tailed_key_stays_a_feature_unless_it_names_a_subject(name, is_subject, id_format):
    rng = np.random.default_rng(0)
    keys = rng.zipf(1.2, size=3000) % 700
    keys[keys < 20] = rng.integers(700, 2000, size=np.count_nonzero(keys < 20))
    table = make_noise_table(len(keys))
    attributes = rng.normal(size=(2000, 4))
    table[["x0", "x1", "x2", "x3"]] = attributes[keys]
    split = split_frame(table.assign(**{name: ID_FORMATS[id_format](keys)}))
    assert has_independent_rows(split) != is_subject
