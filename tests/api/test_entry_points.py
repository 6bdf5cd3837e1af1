"""A row's prediction is the same by command, DataFrame, pyfunc and HTTP, in any batch."""

import io
import json
import re
import sys
from pathlib import Path
from urllib.error import HTTPError

import mlflow
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import InputError, load_model
from pipeline.cli.predict import run_predict_command
from pipeline.export.pyfunc import build_pyfunc_arguments
from tests.support import (
    ONE_CELL,
    fetch,
    find_free_port,
    run_process,
    start_process,
    train,
    wait_until,
)

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "format_1"
ROW_COUNT = 120


def make_ambiguous_table():
    """Return values that a parser misreads if it infers their type from other rows."""
    rng = np.random.default_rng(0)
    pay = rng.integers(20_000, 90_000, ROW_COUNT)
    zips = rng.choice(["01234", "00420", "90210"], ROW_COUNT)
    table = {
        "customer_id": [f"{1000 + 7 * k:07}" for k in range(ROW_COUNT)],
        "net  pay ": [f"{amount:,}".replace(",", ".") for amount in pay],
        "rate": rng.choice(["5", "8,4", "1,25", "7", ""], ROW_COUNT),
        "zip": zips,
        "version": rng.choice(["1.10", "2.50", "beta", "NA"], ROW_COUNT),
        "member": rng.choice(["true", "false"], ROW_COUNT),
        "seen": [
            f"{rng.integers(1, 29):02}/{rng.integers(1, 13):02}/2024" for _ in range(ROW_COUNT)
        ],
        "note": [
            " ".join(rng.choice(["good", "bad,", "so", "very", "7"], 5)) for _ in range(ROW_COUNT)
        ],
        "y": np.where(pay + 15_000 * (zips == "01234") > 60_000, "ja", "nein"),
    }
    return pd.DataFrame(table)


def make_inference_rows():
    table = make_ambiguous_table()[:30].drop(columns="y")
    table.iloc[0, 1:] = ""
    table.iloc[1, 1:3] = "tbd"
    table.iloc[2, 3:] = ["99999", "gamma", "true", "01/02/2024", "unheard of"]
    return table


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    return train(make_ambiguous_table(), *ONE_CELL, until="evaluate", folder=directory)


@pytest.fixture(scope="module")
def logged(run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("logged")
    mlflow.pyfunc.save_model(directory / "model", **build_pyfunc_arguments(run, directory))
    return directory / "model"


@pytest.fixture(scope="module")
def pyfunc(logged):
    path = sys.path
    yield mlflow.pyfunc.load_model(str(logged))
    sys.path = path


@pytest.fixture(scope="module")
def port(logged):
    port = find_free_port()
    serve = "mlflow", "models", "serve", "-m", logged, "--env-manager", "local"
    with start_process(*serve, "-h", "127.0.0.1", "-p", port, cwd=logged.parent, PYTHONPATH=""):
        wait_until(lambda: fetch(port, "/ping"))
        yield port


def predict_with_command(run, rows):
    rows.to_csv("new.csv", index=False)
    run_predict_command([f"model={run.root}", "input=new.csv", "output=out.csv"])
    return pd.read_csv("out.csv", dtype={"customer_id": str})


def predict_with_http(port, body, content_type):
    return pd.DataFrame(
        json.loads(fetch(port, "/invocations", body.encode(), content_type))["predictions"]
    )


def assert_same_predictions(actual, expected):
    expected = expected.assign(row=range(len(expected))).reset_index(drop=True)
    actual = actual.reset_index(drop=True)
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-6, atol=1e-6)


@settings(max_examples=25)
@given(indices=st.lists(st.integers(0, 29), min_size=1, max_size=8))
def test_predictions_match_across_entry_points_for_any_row_subset(run, pyfunc, port, indices):
    predictor = load_model(run.root)
    expected = predictor.predict(make_inference_rows()).iloc[indices]
    rows = make_inference_rows().iloc[indices].reset_index(drop=True)
    text = rows.to_csv(index=False)
    records = json.dumps({"dataframe_records": rows.to_dict("records")})
    # As in a notebook: pandas infers the types, except for the decimal-comma columns.
    string_columns = ["customer_id", "net  pay ", "rate"]
    inferred = pd.read_csv(io.StringIO(text), dtype=dict.fromkeys(string_columns, str))

    assert_same_predictions(predict_with_command(run, rows), expected)
    for frame in (rows, inferred):
        assert_same_predictions(predictor.predict(frame), expected)
        assert_same_predictions(pyfunc.predict(frame), expected)
    assert_same_predictions(predict_with_http(port, text, "text/csv"), expected)
    assert_same_predictions(predict_with_http(port, records, "application/json"), expected)


@settings(max_examples=15)
@given(rates=st.lists(st.sampled_from(["1.234", "2.500", "8,4", "7", ""]), min_size=1, max_size=3))
def test_csv_request_parses_each_number_independently_of_the_other_rows(run, port, rates):
    rows = make_inference_rows()[3 : 3 + len(rates)].assign(rate=rates)
    model = load_model(run.root)
    expected = pd.concat(model.predict(rows.iloc[[index]]) for index in range(len(rows)))
    assert_same_predictions(predict_with_command(run, rows), expected)
    assert_same_predictions(predict_with_http(port, rows.to_csv(index=False), "text/csv"), expected)


@pytest.mark.parametrize(
    "invalid_columns", [{"rate": ["inf", "7"]}, {"seen": ["01/31/2024", "01/02/2024"]}]
)
def test_invalid_request_returns_status_400_with_the_input_error(run, port, invalid_columns):
    rows = make_inference_rows()[3:5].assign(**invalid_columns)
    with pytest.raises(InputError) as expected:
        load_model(run.root).predict(rows)
    with pytest.raises(HTTPError) as raised:
        predict_with_http(port, rows.to_csv(index=False), "text/csv")
    with raised.value as response:
        assert response.status == 400
        assert str(expected.value) in json.load(response)["message"]


def test_missing_identifier_is_null_in_the_response(port):
    rows = make_inference_rows()[3:5].assign(customer_id=["", "0000007"])
    response = fetch(port, "/invocations", rows.to_csv(index=False).encode(), "text/csv")
    assert [row["customer_id"] for row in json.loads(response)["predictions"]] == [None, "0000007"]


def test_served_model_explains_on_request(run, pyfunc, port):
    rows = make_inference_rows()[3:6]
    expected = load_model(run.root).predict(rows, explain=True)
    request_body = json.dumps(
        {"dataframe_records": rows.to_dict("records"), "params": {"explain": True}}
    )
    assert expected.features_for.str.contains("pay").any()
    assert_same_predictions(pyfunc.predict(rows, params={"explain": True}), expected)
    assert_same_predictions(predict_with_http(port, request_body, "application/json"), expected)


def test_numeric_values_are_not_parsed_with_the_decimal_separator(run, pyfunc, port):
    written = make_inference_rows()[3:5].assign(
        rate=["2,125", "7"], **{"net  pay ": ["2,125", "7"]}
    )
    expected = load_model(run.root).predict(written)
    # The signature declares decimal-comma columns as `string`, which accepts the object dtype.
    numbers = np.array([2.125, 7.0], object)
    typed = written.assign(rate=numbers, **{"net  pay ": numbers})
    records = json.dumps({"dataframe_records": typed.to_dict("records")})
    assert_same_predictions(pyfunc.predict(typed), expected)
    assert_same_predictions(predict_with_http(port, records, "application/json"), expected)


def test_logged_model_needs_only_its_requirements_and_shadows_no_module(logged):
    Path("pipeline.py").write_text("OWNER = 'the host'")
    make_inference_rows().to_csv("new.csv", index=False)
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["hydra", "optuna", "shap", "sklearn", "ruamel", "pyreadstat"]))
import mlflow, pandas
model = mlflow.pyfunc.load_model({str(logged)!r})
import pipeline
rows = pandas.read_csv("new.csv", dtype=str)
print(len(model.predict(rows, params=dict(explain=True))), pipeline.OWNER)
"""
    assert "30 the host" in run_process(sys.executable, "-c", script, PYTHONPATH="")
    assert "svm-pipeline" not in (logged / "requirements.txt").read_text()


def test_logged_model_of_format_1_loads():
    data = FORMAT_1_DIRECTORY / "run/evaluate/model"
    mlflow.pyfunc.save_model(
        "old", loader_module="pipeline.serving", data_path=str(data), pip_requirements=[]
    )
    actual = mlflow.pyfunc.load_model("old").predict(pd.read_csv(FORMAT_1_DIRECTORY / "table.csv"))
    assert actual.prediction.equals(pd.read_csv(FORMAT_1_DIRECTORY / "expected.csv").prediction)


def test_logged_model_imports_only_its_bundled_code(logged):
    code = "\n".join(path.read_text("utf-8") for path in (logged / "code").rglob("*.py"))
    assert "lazy from svm_pipeline_" in code
    assert not re.search(r"\b(from|import) pipeline\b", code)
