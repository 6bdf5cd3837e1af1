import pandas as pd
import pyarrow as pa

from pipeline.io.raw_table import RawTable


def test_intervals_and_empty_dicts_become_basic_arrow_types():
    frame = pd.DataFrame({"band": pd.cut([1, 7, float("nan")], [0, 5, 10]), "extra": [{}, {}, {}]})
    assert RawTable.from_frame(frame).cells.to_pydict() == {
        "band": ["(0, 5]", "(5, 10]", None],
        "extra": [None] * 3,
    }


def test_chunked_dictionary_array_is_decoded():
    chunks = [pa.array(strings).dictionary_encode() for strings in (["a", "b"], ["c", None])]
    table = RawTable.from_columns(["word"], [pa.chunked_array(chunks)])
    assert table.cells["word"].to_pylist() == ["a", "b", "c", None]


def test_dictionary_of_string_views_is_decoded():
    column = pa.DictionaryArray.from_arrays([1, 0, None], pa.array(["a", "b"], pa.string_view()))
    table = RawTable.from_object(pa.table({"color": column}))
    assert table.cells["color"].to_pylist() == ["b", "a", None]
