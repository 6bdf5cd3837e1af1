"""The `predict` command."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from python_calamine import CalamineWorkbook

from pipeline import InputError, load_model
from pipeline.artifacts.layout import Artifact
from pipeline.cli.predict import run_predict_command
from pipeline.io.writer import write_csv_batches, write_xlsx_batches
from tests.support import ONE_CELL, make_classification_table, make_mixed_table, train


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(
        make_mixed_table(), *ONE_CELL, until="evaluate", folder=tmp_path_factory.mktemp("run")
    )


def run_predict(run, table, *args, **options):
    table.to_csv("new.csv", index=False, **options)
    run_predict_command([f"model={run.root}", "input=new.csv", "output=out.csv", *args])
    return pd.read_csv("out.csv")


def test_command_matches_python_api(run):
    result = run_predict(run, make_mixed_table())
    assert list(result)[:6] == [
        "row",
        "id",
        "prediction",
        "score",
        "probability_健康",
        "probability_患病",
    ]
    assert (result.prediction == make_mixed_table().y).mean() > 0.85
    pd.testing.assert_frame_equal(
        result, load_model(run.root).predict(make_mixed_table()), check_dtype=False
    )


def test_shap_values_sum_to_the_decision_value(run):
    model = load_model(run.root)
    explanation = model.explain(make_mixed_table()[:5])
    sums = explanation.base_values + explanation.values.sum(axis=1)
    assert sums == pytest.approx(model.predict(make_mixed_table()[:5]).score.to_numpy(), abs=1e-4)


def test_columns_are_aligned_by_name(run):
    expected = run_predict(run, make_mixed_table())
    shuffled = (
        make_mixed_table()
        .iloc[:, ::-1]
        .drop(columns="y")
        .assign(extra=1)
        .rename(columns={"code": "Code"})
    )
    assert run_predict(run, shuffled, sep=";", decimal=",", date_format="%d.%m.%Y").equals(expected)
    with pytest.raises(InputError, match="'年龄'"):
        run_predict(run, make_mixed_table().drop(columns="年龄"))
    assert pd.read_csv("out.csv").equals(expected)


def test_input_is_parsed_with_the_training_schema(run):
    table = make_mixed_table()
    digits = table.code != "A3"
    assert run_predict(run, table[digits]).score.to_numpy() == pytest.approx(
        run_predict(run, table).score[digits].to_numpy()
    )
    assert run_predict(run, table[:3].assign(code=["01", "B7", "02"])).unknown_values.tolist() == [
        0,
        1,
        0,
    ]


def test_unit_row_is_skipped(run):
    units = pd.DataFrame([{"weight (kg)": "kg", "年龄": "-"}], columns=make_mixed_table().columns)
    assert len(run_predict(run, pd.concat([units, make_mixed_table()]))) == len(make_mixed_table())


def test_out_of_range_rows_are_marked(run):
    assert run_predict(
        run, make_mixed_table()[:2].assign(年龄=[40, 640])
    ).far_from_training.tolist() == [
        False,
        True,
    ]


def test_unknown_value_counts_are_printed(run, capsys):
    run_predict(run, make_mixed_table()[:3].assign(code="B7"))
    assert "Column 'code': 3 " in capsys.readouterr().out


def test_input_and_run_files_are_not_overwritten(run):
    shutil.copy(run.root / "table.csv", "training.csv")
    for output in ("new.csv", "training.csv", run.get_path(Artifact.PREDICTIONS)):
        with pytest.raises(InputError, match="would be lost"):
            run_predict(run, make_mixed_table(), f"output={output}")
    assert Path("training.csv").read_bytes() == (run.root / "table.csv").read_bytes()


@pytest.mark.parametrize(
    "csv_options",
    [{}, {"encoding": "gbk"}, {"encoding": "utf-16"}, {"header": False}, {"sep": "|"}],
)
def test_model_without_run_directory_does_not_overwrite_a_data_file(run, csv_options):
    make_mixed_table().to_csv("training.csv", index=False, **csv_options)
    expected = Path("training.csv").read_bytes()
    with pytest.raises(InputError, match=r"training\.csv"):
        run_predict(
            run,
            make_mixed_table(),
            f"model={run.get_path(Artifact.MODEL).parent}",
            "output=training.csv",
        )
    assert Path("training.csv").read_bytes() == expected


def test_earlier_output_is_replaced_unless_the_user_added_a_column(run):
    run_predict(run, make_mixed_table()[:3], "explain=true")
    result = run_predict(run, make_mixed_table()[:2])
    assert len(result) == 2

    result.assign(reviewed=True).to_csv("out.csv", index=False)
    with pytest.raises(InputError, match=r"out\.csv"):
        run_predict(run, make_mixed_table())
    assert "reviewed" in pd.read_csv("out.csv")


@pytest.mark.parametrize(
    ("labels", "written"),
    [
        (["True", "False"], ["True", "False"]),
        (["-1", "+1"], ["-1", "+1"]),
        ([">50K", "=1+1"], [">50K", "'=1+1"]),
    ],
)
def test_labels_keep_their_format_and_formulas_are_escaped(labels, written):
    table = make_classification_table(80).assign(y=lambda t: np.array(labels)[t.y])
    run_predict(train(table, *ONE_CELL, until="evaluate"), table)
    assert set(pd.read_csv("out.csv", dtype=str).prediction) == set(written)


@pytest.mark.parametrize("strategy", ["ovo", "ovr"])
def test_multiclass_probabilities_are_calibrated(strategy):
    table = make_classification_table(3000, classes=3, class_sep=0.8)
    run = train(table[:1000], *ONE_CELL, f"model.multiclass={strategy}", until="evaluate")
    probabilities = (
        load_model(run.root).predict(table[1000:]).filter(like="probability_").to_numpy()
    )
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert probabilities.max(axis=1).mean() == pytest.approx(
        np.mean(probabilities.argmax(axis=1) == table.y[1000:]), abs=0.05
    )


def test_csv_has_a_byte_order_mark_only_if_it_is_not_ascii(run):
    run_predict(run, make_mixed_table())
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbfrow,")
    write_csv_batches([pd.DataFrame({"a": ["x"]})] * 2, Path("ascii.csv"))
    assert Path("ascii.csv").read_bytes() == b"a\nx\nx\n"


def test_workbook_matches_csv_and_replaces_only_its_own_output(run):
    expected = run_predict(run, make_mixed_table())
    arguments = [f"model={run.root}", "input=new.csv", "output=out.xlsx"]
    for _ in range(2):
        run_predict_command(arguments)
    pd.testing.assert_frame_equal(pd.read_excel("out.xlsx"), expected, check_dtype=False)
    make_mixed_table().to_excel("out.xlsx")
    with pytest.raises(InputError, match="exists"):
        run_predict_command(arguments)


def test_workbook_keeps_formulas_and_long_integers_as_strings():
    table = pd.DataFrame({"=name": ["=1+1", "#N/A", "a\x01", None], "id": [2**60, 1, 2, 3]})
    write_xlsx_batches([table], Path("out.xlsx"))
    sheet = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    expected = [["=name", "id"], ["=1+1", str(2**60)], ["#N/A", 1], ["a\x01", 2], ["", 3]]
    assert sheet.to_python() == expected


def test_arrow_stream_gives_the_predictions_of_pandas(run):
    model = load_model(run.root)
    stream = pa.Table.from_pandas(make_mixed_table()).to_reader()
    pd.testing.assert_frame_equal(model.predict(stream), model.predict(make_mixed_table()))
    with pytest.raises(InputError, match="polars"):
        model.predict(object())
