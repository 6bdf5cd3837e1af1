from pipeline.report.formatting import format_signed, format_value, truncate_distinct


def test_long_names_that_differ_in_the_middle_stay_distinct():
    names = [f"慢性阻塞性肺疾病急性加重期第{k}型伴有呼吸衰竭及心力衰竭" for k in range(3)]
    *labels, short_label = truncate_distinct([*names, "ok"], 22)
    assert all(f"第{k}型" in label for k, label in enumerate(labels))
    assert short_label == "ok"


def test_format_value_handles_missing_values_and_thousands():
    values = [None, float("nan"), 12000, 0.25]
    assert [format_value(value) for value in values] == ["–", "–", "12,000", "0.25"]


def test_signed_values_share_the_precision_of_the_largest():
    assert [format_signed(value, 25_000) for value in (25_000.4, -12.3)] == ["+25,000", "-12"]
    assert [format_signed(value, 0.002) for value in (0.002, -1e-9)] == ["+0.00200", "+0.00000"]
