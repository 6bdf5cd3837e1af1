"""Formats, encodings and limits."""

import bz2
import gzip
import io
import lzma
import tarfile
import uuid
from compression import zstd

import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet

from pipeline import InputError
from pipeline.io import size_limits
from tests.io.tables import CSV_BODY, get_contents, parse_inference_file, parse_training_file
from tests.support import make_classification_table, make_mixed_table

WRITERS = {
    "t.parquet": lambda table, name: table.to_parquet(name),
    "t.feather": lambda table, name: table.to_feather(name),
    "t.xlsx": lambda table, name: table.to_excel(name, index=False),
    "t.jsonl": lambda table, name: table.to_json(name, orient="records", lines=True),
    "t.dta": lambda table, name: table.to_stata(name, write_index=False),
    "t.sav": pyreadstat.write_sav,
    "t.xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table(name):
    table = make_classification_table(40).round(3).assign(kind=["red", "blue"] * 20)
    table.loc[3, "x0"] = None
    WRITERS[name](table, name)
    assert get_contents(parse_training_file(None, name)) == get_contents(
        parse_training_file(table.to_csv(index=False))
    )


@pytest.mark.parametrize("name", ["t.parquet", "t.feather", "t.xlsx"])
def test_typed_dates_and_codes_match_csv(name):
    WRITERS[name](make_mixed_table(), name)
    assert get_contents(parse_training_file(None, name)) == get_contents(
        parse_training_file(make_mixed_table().to_csv(index=False))
    )


@pytest.mark.parametrize("name", ["t.dta", "t.sav", "t.sas7bdat", "t.jsonl"])
def test_corrupt_file_raises_input_error(name):
    with pytest.raises(InputError, match=r"not a valid"):
        parse_training_file("neither this nor that\n" * 50, name)


def test_uncommon_arrow_types_are_converted_or_dropped():
    columns = {
        "view": pa.array(["red", "blue"] * 10, pa.string_view()),
        "key": pa.array([uuid.UUID(int=k).bytes for k in range(20)], pa.uuid()),
        "list": pa.array([[k] for k in range(20)]),
        "bytes": pa.array([bytes([200 + k]) for k in range(20)]),
        "y": pa.array([b"no", b"yes"] * 10),
    }
    parquet.write_table(pa.table(columns), "t.parquet")
    schema, _, report = parse_training_file(None, "t.parquet")
    assert schema.column_types == {"view": "category"}
    assert schema.classes == ["no", "yes"]
    assert list(report.dropped) == ["key", "list", "bytes"]


def test_encoding_is_never_guessed():
    text = pd.DataFrame({"a": ["好😀", "差"] * 9, "y": [0, 1] * 9}).to_csv(index=False)
    assert get_contents(
        parse_training_file(text.encode("gb18030"), encoding="gb18030")
    ) == get_contents(parse_training_file(text))
    with pytest.raises(InputError, match=r"data\.encoding=gbk.*cp1252"):
        parse_training_file(text.encode("gb18030"))
    with pytest.raises(InputError, match=r"data\.encoding=gb18030"):
        parse_training_file(None, encoding="gbk")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b,y\n", "no rows"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "PNG image"),
        (b"MATLAB 5.0 MAT-file" + bytes(range(256)), "MATLAB file"),
        ((",".join(map(str, range(20_001))) + "\n") * 3, "more than 20,000 columns"),
    ],
    ids=["empty", "header", "picture", "matlab", "wide"],
)
def test_non_tabular_file_is_rejected(content, message):
    with pytest.raises(InputError, match=message):
        parse_training_file(content)


@pytest.mark.parametrize("ending", [b"\n", b"\r"])
def test_row_limit_is_enforced_before_loading(ending):
    content = ending.join([b"a,y", (b"1,2" + ending) * (size_limits.MAX_ROWS + 10)])
    with pytest.raises(InputError, match="more than 5,000,000 rows"):
        parse_training_file(gzip.compress(content, 1), "t.csv.gz")


def test_line_length_limit_is_enforced_after_the_sample():
    with pytest.raises(InputError, match="bytes in a line"):
        parse_training_file(
            "a,b,y\n" + CSV_BODY * 10 + "1,2," + "a" * size_limits.MAX_LINE_BYTES + "\n"
        )


CSV_TEXT = "a,b,y\n" + CSV_BODY


def make_tar(content):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        member = tarfile.TarInfo("t.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def to_parquet(content):
    return pd.read_csv(io.BytesIO(content)).to_parquet()


CONVERTERS = {
    "t.csv.zst": zstd.compress,
    "t.csv.bz2": bz2.compress,
    "t.csv.xz": lzma.compress,
    "t.tar.gz": make_tar,
    "gzipped.csv": gzip.compress,
    "t.parquet.gz": lambda content: gzip.compress(to_parquet(content)),
    "internal_codec.parquet.gz": to_parquet,
    "t.json": lambda content: pd.read_csv(io.BytesIO(content)).to_json(orient="records", indent=2),
    "orange.tab": lambda content: content.replace(b"y\n", b"y\nc,c,d\n,,class\n").replace(
        b",", b"\t"
    ),
}


@pytest.mark.parametrize("name", CONVERTERS)
def test_container_gives_the_same_table_in_training_and_inference(name):
    result = parse_training_file(CONVERTERS[name](CSV_TEXT.encode()), name)
    assert get_contents(result) == get_contents(parse_training_file(CSV_TEXT))
    assert len(parse_inference_file(result[0], None, name)) == 30


@pytest.mark.parametrize("name", ["PAR1", "ARROW1", "MATLAB score", "BZh"])
def test_column_name_is_not_a_file_signature(name):
    assert name in parse_training_file(f"{name},b,y\n" + CSV_BODY)[0].column_types


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV_TEXT.encode("utf-16"), r"^[^=]*data\.encoding=utf-16$"),
        (b"FEA1\0\0\0\0\xf0", "Feather V1"),
        (bytes(range(256)), "binary"),
    ],
    ids=["utf-16", "feather", "unknown"],
)
def test_undecodable_file_is_named_for_what_it_is(content, message):
    with pytest.raises(InputError, match=message):
        parse_training_file(content)


def test_spss_duration_exceeds_one_day():
    table = pd.DataFrame({"t": [90_000.0, 60.0] * 9, "y": [0, 1] * 9})
    pyreadstat.write_sav(table, "t.sav", variable_format={"t": "TIME8"})
    assert parse_training_file(None, "t.sav")[1].features.numeric[:2, 0].tolist() == [90_000, 60]


def test_spss_date_out_of_range_is_an_input_error():
    table = pd.DataFrame({"d": [1e12, 1.3e10] * 9, "y": [0, 1] * 9})
    pyreadstat.write_sav(table, "t.sav", variable_format={"d": "DATE11"})
    with pytest.raises(InputError, match="9999"):
        parse_training_file(None, "t.sav")


def test_python_codec_name_is_accepted_for_spss():
    pyreadstat.write_sav(make_classification_table(20), "t.sav")
    assert len(parse_training_file(None, "t.sav", encoding="euc_kr")[1]) == 20
