"""Sheet selection, merged cells and cell types in workbooks."""

from datetime import date, time, timedelta

import pytest
from openpyxl import Workbook
from openpyxl.styles import Font

from pipeline import InputError
from tests.io.tables import get_contents, parse_inference_file, parse_training_file

ROWS = [[k / 7, "ab"[k % 2]] for k in range(30)]


def make_workbook(rows=(["a", "y"], *ROWS)):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    return book


def parse_workbook(book, **overrides):
    book.save("t.xlsx")
    return parse_training_file(None, "t.xlsx", **overrides)


def test_visible_sheet_with_the_target_is_selected():
    book = make_workbook()
    book.copy_worksheet(book.active).sheet_state = "hidden"
    about = book.create_sheet("about", 0)
    for row in (["made by", "date"], ["Ann", 2024]):
        about.append(row)
    assert len(parse_workbook(book)[1]) == 30
    book["Sheet Copy"].sheet_state = "visible"
    with pytest.raises(InputError, match=r"Several sheets.*data\.sheet=Sheet"):
        parse_workbook(book)
    assert len(parse_workbook(book, sheet="Sheet Copy")[1]) == 30


def test_only_filled_cells_count_toward_the_limit():
    book = make_workbook()
    book.active["XFD1000000"].font = Font(bold=True)
    assert len(parse_workbook(book)[1]) == 30
    book.active["XFD1000000"] = "stray"
    with pytest.raises(InputError, match="Cell limit"):
        parse_workbook(book)


def test_merged_cells_are_filled_but_a_title_is_not():
    rows = [[f"P{k // 3}" if k % 3 == 0 else None, *row] for k, row in enumerate(ROWS)]
    book = make_workbook([[], ["Study"], ["patient", "a", "y"], *rows])
    book.active.merge_cells("A2:C2")
    for top in range(4, 34, 3):
        book.active.merge_cells(f"A{top}:A{top + 2}")
    assert parse_workbook(book, group="patient")[1].groups.tolist() == [k // 3 for k in range(30)]


def test_repeated_header_is_skipped():
    joined = make_workbook([["a", "y"], *ROWS[:9], ["a", "y"], *ROWS[9:]])
    assert get_contents(parse_workbook(joined)) == get_contents(parse_workbook(make_workbook()))


def test_times_and_durations_are_seconds():
    rows = [[time(k % 24, 30), timedelta(hours=7 * k), row[1]] for k, row in enumerate(ROWS)]
    numbers = parse_workbook(make_workbook([["at", "stay", "y"], *rows]))[1].features.numeric
    assert numbers[5].tolist() == [5.5 * 3600, 35 * 3600]


def test_numeric_cell_is_not_parsed_again():
    lines = "".join(f"{k + 1}.250;{'ab'[k % 2]}\n" for k in range(30))
    schema, _, _ = parse_training_file("a;y\n" + lines, decimal="comma")
    make_workbook([["a"], [2.125], ["3.375"], [7]]).save("new.xlsx")
    assert parse_inference_file(schema, None, "new.xlsx").numeric.ravel().tolist() == [
        2.125,
        3375,
        7,
    ]


def test_codebook_sheet_is_not_a_candidate():
    book = make_workbook()
    codebook = book.create_sheet("codebook", 0)
    for row in (["variable", "meaning"], ["a", "a reading"], ["y", "the outcome"]):
        codebook.append(row)
    assert len(parse_workbook(book)[1]) == 30


def test_compact_dates_among_date_cells_are_dates():
    rows = [[(20230429, date(2023, 4, 30))[k % 3 == 0], *row] for k, row in enumerate(ROWS)]
    numbers = parse_workbook(make_workbook([["visit", "a", "y"], *rows]))[1].features.numeric
    assert numbers[:2, 0].tolist() == [19_477, 19_476]
