"""The LIBSVM format, `label index:value ...`. Each column is named by its index in the file."""

import io
import re
from collections.abc import Iterator

import pyarrow as pa
from scipy import sparse
lazy from sklearn.datasets import load_svmlight_file

from pipeline.io.input_file import InputFile
from pipeline.io.raw_table import RawTable
from pipeline.io.size_limits import MAX_SPARSE_COLUMNS, check_limit
from pipeline.utils.errors import InputError

_LABEL = re.compile(r"[^,;|:]+|\d+(,\d+)+")
_PAIR = re.compile(r"(qid|0|[1-9]\d*):[-+]?(\d+\.?\d*|\.\d+|nan|inf)(e[-+]?\d+)?", re.I)
_CHARACTERS_PER_BATCH = 2**23


def is_libsvm(lines: list[str]) -> bool:
    """Return whether the first line with features is valid LIBSVM, and no header precedes it."""
    for line in lines:
        tokens = line.partition("#")[0].split()
        if tokens and not _LABEL.fullmatch(tokens[0]) and not _PAIR.fullmatch(tokens[0]):
            return False
        if len(tokens) > 1:
            return all(_PAIR.fullmatch(token) for token in tokens[1:])
    return False


def read_libsvm(source: InputFile) -> Iterator[RawTable]:
    """Read the file in batches. The highest index in a batch determines its column count."""
    line_count = 0
    with source.open_text() as text:
        while lines := text.readlines(_CHARACTERS_PER_BATCH):
            try:
                batch = _parse_lines(lines)
            except InputError:
                raise
            except (ValueError, OverflowError) as error:
                line_number = line_count + 1 + _find_invalid_line(lines)
                raise InputError(f"Line {line_number:,} is not valid LIBSVM: {error}") from None
            yield batch
            line_count += len(lines)


def _parse_lines(lines: list[str]) -> RawTable:
    labels: list[str | None] = []  # Kept as strings: scikit-learn would convert +1 to 1.0.
    rows = []
    for line in lines:
        tokens = line.partition("#")[0].split(None, 1)
        if not tokens:
            continue
        if "," in tokens[0]:
            raise ValueError(f"it has the labels {tokens[0]}, but a row can have only one.")
        labels.append(None if ":" in tokens[0] else tokens.pop(0))
        rows.append(" ".join(["0", *tokens]).rstrip())
    features, _ = load_svmlight_file(io.BytesIO("\n".join(rows).encode()), zero_based=True)
    check_limit(MAX_SPARSE_COLUMNS, features.shape[1] - 1, "columns")
    cells = pa.table({"label": pa.array(labels, pa.string())})
    return RawTable(cells, target="label", sparse_features=sparse.csr_array(features))


def _find_invalid_line(lines: list[str]) -> int:
    """Locate the first invalid line by bisection, since scikit-learn does not report it."""
    if len(lines) == 1:
        return 0
    middle = len(lines) // 2
    try:
        _parse_lines(lines[:middle])
    except ValueError, OverflowError:
        return _find_invalid_line(lines[:middle])
    return middle + _find_invalid_line(lines[middle:])
