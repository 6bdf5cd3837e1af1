"""Weka's ARFF format, dense or sparse, with its declared attribute types."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from pipeline.io.column_names import make_column_names
from pipeline.io.input_file import InputFile
from pipeline.io.raw_table import RawTable, iter_row_batches
from pipeline.utils.errors import InputError

type TokenizedLines = Iterator[tuple[int, list[str]]]  # The line number and the tokens.

# As in Weka, commas and spaces both separate, and % starts a comment.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{}]|[^\s,{}%]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_ARROW_TYPES = {
    **dict.fromkeys(("numeric", "real", "integer"), pa.float64()),
    **dict.fromkeys(("string", "nominal"), pa.string()),
    "date": pa.timestamp("us"),
}
# A run of one letter is a field. Its length matters only for years, months and weekdays.
_JAVA_DATE_FIELDS = {
    **dict(zip("yMdHhmsSaEDZXz", (f"%{code}" for code in "YmdHIMSfpajzzZ"), strict=True)),
    "yy": "%y",
    "MMM": "%b",
    "MMMM": "%B",
    "EEEE": "%A",
}


# A number in braces at the end of a data line.
_INSTANCE_WEIGHT = re.compile(r"^\s*[^@%\s].*[,}\s]\{\s*[-+\d.eE]+\s*\}\s*(%.*)?$")
_WEIGHT_COLUMN = "instance weight"


@dataclass(frozen=True)
class _Attribute:
    name: str
    type_name: str
    categories: dict[str, None]  # An ordered set, for a nominal attribute.
    date_format: str  # For strptime; empty for ISO 8601.

    @classmethod
    def from_tokens(cls, tokens: list[str]) -> _Attribute:
        """Parse the tokens that follow @attribute."""
        if len(tokens) < 2:
            raise ValueError("an attribute needs a name and a type")
        name, type_name, *arguments = map(_unquote, tokens)
        if type_name == "{":
            return cls(name, "nominal", dict.fromkeys(arguments[:-1]), "")
        if type_name.lower() not in _ARROW_TYPES:
            raise ValueError(f"the attribute type {type_name!r} is not supported")
        return cls(name, type_name.lower(), {}, _to_strptime_format(" ".join(arguments)))

    def parse_value(self, token: str) -> object:
        """Convert a data token to this attribute's type, or to None if it is missing."""
        if token == "?":
            return None
        text = _unquote(token)
        if self.type_name == "nominal" and text not in self.categories:
            raise ValueError(f"{text!r} is not among the values that {self.name!r} declares")
        if self.type_name in ("nominal", "string"):
            return text
        if self.type_name != "date":
            return float(text)
        if self.date_format:
            return datetime.strptime(text, self.date_format)
        return datetime.fromisoformat(text)

    @property
    def sparse_default(self) -> object:
        """The value of an attribute that a sparse row omits: zero, or the first category."""
        is_numeric = _ARROW_TYPES[self.type_name] == pa.float64()
        return 0.0 if is_numeric else next(iter(self.categories), None)


def is_arff(lines: list[str]) -> bool:
    """Return whether the first line that is not blank or a comment is @relation."""
    content = (line for line in lines if line.strip() and not line.lstrip().startswith("%"))
    return bool(re.match(r"(?i)\s*@relation\s", next(content, "")))


def read_arff(source: InputFile) -> Iterator[RawTable]:
    """Read the file in batches. The target is the nominal attribute `class`, or else the last."""
    with source.open_text() as text:
        is_weighted = any(map(_INSTANCE_WEIGHT.search, text))
    with source.open_text() as text:
        numbered_lines = enumerate(map(_tokenize, text), 1)
        lines = ((line_number, tokens) for line_number, tokens in numbered_lines if tokens)
        attributes = _parse_attributes(lines)
        names = make_column_names(attribute.name for attribute in attributes)
        types = dict(zip(names, (attribute.type_name for attribute in attributes), strict=True))
        nominal = [name for name in names if types[name] == "nominal"]
        target = next((name for name in nominal if name.casefold() == "class"), names[-1])
        schema = pa.schema({name: _ARROW_TYPES[types[name]] for name in names})
        weight_column = None
        if is_weighted:
            weight_column = make_column_names([*names, _WEIGHT_COLUMN])[-1]
            schema = schema.append(pa.field(weight_column, pa.float64()))
        for batch in iter_row_batches(_parse_rows(lines, attributes, is_weighted), schema):
            yield RawTable(
                batch,
                target=target,
                nominal_columns=frozenset(nominal),
                weight_column=weight_column,
            )


def _parse_attributes(lines: TokenizedLines) -> list[_Attribute]:
    attributes = []
    for line_number, (keyword, *tokens) in lines:
        if keyword.lower() == "@attribute":
            with _add_line_context(line_number):
                attributes.append(_Attribute.from_tokens(tokens))
        elif keyword.lower() == "@data" and attributes:
            return attributes
    raise InputError("The file is not valid ARFF: it needs @attribute lines, followed by @data.")


def _parse_rows(
    lines: TokenizedLines, attributes: list[_Attribute], is_weighted: bool
) -> Iterator[list[object]]:
    defaults = [attribute.sparse_default for attribute in attributes]
    for line_number, tokens in lines:
        weight = "1"
        if len(tokens) > 3 and tokens[-3] == "{":
            tokens, weight = tokens[:-3], tokens[-2]
        with _add_line_context(line_number):
            if tokens[0] == "{":
                row = defaults.copy()
                for index, token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
                    row[int(index)] = attributes[int(index)].parse_value(token)
            elif len(tokens) == len(attributes):
                row = list(map(_Attribute.parse_value, attributes, tokens, strict=True))
            else:
                raise ValueError(f"it has {len(tokens)} values for {len(attributes)} attributes")
            if is_weighted:
                row.append(float(weight))
        yield row


@contextmanager
def _add_line_context(line_number: int) -> Iterator[None]:
    try:
        yield
    except (ValueError, IndexError, re.error) as error:
        raise InputError(f"Line {line_number:,} is not valid ARFF: {error}.") from None


def _tokenize(line: str) -> list[str]:
    tokens = _TOKEN.findall(line)
    return tokens[:-1] if tokens and tokens[-1].startswith("%") else tokens


def _unquote(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _to_strptime_format(java_format: str) -> str:
    def translate_field(match: re.Match[str]) -> str:
        field, literal, letter = match[0], match[1], match[2]
        if literal is not None:
            return literal
        return _JAVA_DATE_FIELDS.get(field, _JAVA_DATE_FIELDS.get(letter, field))

    return re.sub(r"'([^']*)'|([A-Za-z])\2*", translate_field, java_format)
