"""Detection of the separator and the quoting of delimited text."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pipeline.io.header import Row, find_header_by_names
from pipeline.io.input_file import InputFile
from pipeline.io.layout import get_filled_width, get_modal_width
from pipeline.io.size_limits import MAX_LINE_BYTES
from pipeline.utils.errors import InputError

csv.field_size_limit(MAX_LINE_BYTES)

NO_SEPARATOR = "\x1f"  # For single-column files: text never contains this control character.
_SEPARATORS = ("\t", ";", "|", ",", "，", " ")  # Ties go to the one that is rarer in text.
_SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SAMPLED_CELLS_PER_ROW = 20
_MIN_REGULARITY = 0.5  # A separator must give more than this fraction of the rows one length.


@dataclass(frozen=True)
class CsvDialect:
    """The parsing options of a delimited file."""

    separator: str
    quote: str | None = '"'
    escape: str | None = None
    skip_initial_space: bool = False

    def make_reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        """Return a `csv.reader` over `lines`."""
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=self.skip_initial_space,
            strict=strict,
        )

    def has_valid_quoting(self, lines: list[str]) -> bool:
        """Return whether every quoted cell ends with its closing quote."""
        try:
            list(self.make_reader(lines, strict=True))
        except csv.Error:
            return False
        return True


def get_candidate_dialects(lines: list[str], source: InputFile) -> list[CsvDialect]:
    """Return the dialects to try on `source`, most likely first, given its leading `lines`."""
    if source.separator is not None:
        return list(_iter_quoting_variants(_parse_separator(source.separator), lines))
    separators = [*_SEPARATORS, NO_SEPARATOR]
    if source.training_dialect and source.training_dialect.separator:
        separators.insert(0, _parse_separator(source.training_dialect.separator))
    candidates = [list(_iter_quoting_variants(separator, lines)) for separator in separators]
    return max(candidates, key=lambda dialects: _score_dialect(dialects[0], lines, source))


def _parse_separator(separator: str) -> str:
    character = _SEPARATOR_ALIASES.get(separator.lower(), separator)
    if len(character) != 1 or character in '"\r\n':
        raise InputError(f"data.separator must be one character, tab or space, got {separator!r}.")
    return character


class _DialectScore(NamedTuple):
    """How well a separator parses the leading lines. Scores compare lexicographically."""

    has_expected_names: bool = False
    regularity: float = 0.0  # The fraction of rows of modal width, rounded to one decimal.
    has_decimal_commas: bool = False  # "1,5 2,5" splits as regularly at commas as at spaces.


def _score_dialect(dialect: CsvDialect, lines: list[str], source: InputFile) -> _DialectScore:
    separator = dialect.separator
    if separator != NO_SEPARATOR and not any(separator in line for line in lines):
        return _DialectScore()
    rows = [row for row in dialect.make_reader(lines) if get_filled_width(row)]
    if not rows:
        return _DialectScore()
    header = find_header_by_names(rows, source.expected_columns)
    if separator == NO_SEPARATOR:
        return _DialectScore(header is not None, _MIN_REGULARITY)
    width = get_modal_width(rows)
    full_rows = [row for row in rows if len(row) == width]
    regularity = round(len(full_rows) / len(rows), 1) if width > 1 else 0.0
    name_count = len(header.cells) if header else 0
    has_names = name_count > 1
    if separator == " ":  # Prose that is split at spaces may contain a column name by chance.
        has_names &= name_count in (width - 1, width) and regularity > _MIN_REGULARITY
    return _DialectScore(has_names, regularity, separator != "," and _has_decimal_commas(full_rows))


def _has_decimal_commas(rows: list[Row]) -> bool:
    cells = [cell for row in rows for cell in row[:_SAMPLED_CELLS_PER_ROW] if "," in cell]
    return bool(cells) and all(re.fullmatch(r"[-+]?[\d.]+,\d+", cell) for cell in cells)


def _iter_quoting_variants(separator: str, lines: list[str]) -> Iterator[CsvDialect]:
    text = "".join(lines)
    is_padded = separator == " " or f'{separator} "' in text
    default = CsvDialect(separator, skip_initial_space=is_padded)
    escaped = replace(default, escape="\\")
    edge = re.escape(separator)
    if "'" in text and '"' not in text and re.search(f"(?m)(^|{edge}) ?'[^'\n]*'($|{edge})", text):
        yield CsvDialect(separator, "'", skip_initial_space=is_padded or f"{separator} '" in text)
    if '\\"' in text and not default.has_valid_quoting(lines) and escaped.has_valid_quoting(lines):
        yield escaped
    yield default
    yield escaped
    if not re.search(f'(^|{edge})"[^"]*"({edge}|$)', text.lstrip().partition("\n")[0]):
        yield replace(default, quote=None)  # Unless the header is quoted, quotes may be literal.
