"""Formatting of overrides for messages, quoted so that they can be pasted into a shell.

This is the inverse of `pipeline.config.override_parser`. On Windows, the shell is cmd.exe.
"""

import re
import shlex
import sys
from collections.abc import Mapping, Sequence

# Unquoted, these would parse as null, a quoted string, a list, an interpolation or a sweep.
_SCALAR_NEEDS_QUOTES = re.compile(
    r"""\A(null)?\Z|\A\s*["'\[{]|\$\{|.,|,.|\A\w+\(.*\)\Z""", re.DOTALL
)
_ITEM_NEEDS_QUOTES = re.compile(r"""\A\Z|\A\s|\s\Z|[,:\[\]{}'"]""")
_SAFE_IN_CMD = re.compile(r"[\w./:\\@+-]+")


def format_override(key: str, value: str | Sequence[str] | Mapping[str, str]) -> str:
    """Return `key=value` as one shell argument that parses to exactly `value`."""
    return f"{key}={quote_shell_argument(format_override_value(value))}"


def format_override_value(value: str | Sequence[str] | Mapping[str, str]) -> str:
    """Return a string, list or mapping in the override syntax, without shell quoting."""
    if isinstance(value, str):
        return _quote_value(value) if _SCALAR_NEEDS_QUOTES.search(value) else value
    if isinstance(value, Mapping):
        pairs = (f"{_format_item(name)}: {_format_item(item)}" for name, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    return f"[{','.join(map(_format_item, value))}]"


def quote_shell_argument(text: str) -> str:
    """Quote `text` as one argument of the platform's shell, with no expansion or execution."""
    return _quote_cmd_argument(text) if sys.platform == "win32" else shlex.quote(text)


def _format_item(text: str) -> str:
    return _quote_value(text) if _ITEM_NEEDS_QUOTES.search(text) else text


def _quote_value(text: str) -> str:
    """Quote `text` with the quote character that the shell quoting does not use."""
    quote = "'" if sys.platform == "win32" else '"'
    return quote + text.replace(quote, quote * 2) + quote


def _quote_cmd_argument(text: str) -> str:
    if _SAFE_IN_CMD.fullmatch(text):
        return text
    # cmd.exe expands %NAME% even inside quotes, so each % is escaped outside them.
    return "^%".join(map(_quote_cmd_segment, text.split("%")))


def _quote_cmd_segment(text: str) -> str:
    """Quote `text` for Windows, doubling each quote and the backslashes that precede one."""
    doubled = re.sub(r'(\\+)(?="|\Z)', r"\1\1", text)
    return '"' + doubled.replace('"', '""') + '"'
