"""Date formats and day order."""

import pytest

from pipeline import InputError
from tests.io.tables import get_contents, parse_column, parse_inference_file, parse_training_file
from tests.support import make_mixed_table


@pytest.mark.parametrize("date_format", ["%d.%m.%Y", "%m/%d/%Y", "%Y年%m月%d日", "%d %b %Y"])
def test_each_date_format_gives_the_same_days(date_format):
    formatted = parse_training_file(make_mixed_table().to_csv(index=False, date_format=date_format))
    assert get_contents(formatted) == get_contents(
        parse_training_file(make_mixed_table().to_csv(index=False))
    )


def test_ambiguous_day_order_is_rejected():
    with pytest.raises(InputError, match=r"data\.day_first"):
        parse_column(["01/02/2024", "03/04/2024"] * 9)


def test_training_day_order_is_independent_of_other_rows():
    schema, _, _ = parse_column(["31/01/1970", "03/04/1970"] * 9)
    assert parse_inference_file(schema, "x,noise\n02/01/1970,0\n").numeric[0, 0] == 1
    with pytest.raises(InputError, match=r"'02/01/1970'.*data\.day_first"):
        parse_inference_file(schema, "x,noise\n02/01/1970,0\n01/31/1970,0\n")
    assert parse_inference_file(schema.override_formats(day_first=False), None).numeric[
        :, 0
    ].tolist() == [31, 30]
