"""Exception types, and helpers that format error messages."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches

_MAX_NAME_LENGTH = 60  # In characters. A long text value would make the message unreadable.
_MIN_SIMILARITY = 0.5  # difflib's ratio. A transposition in a three-letter name still matches.


class InputError(ValueError):
    """Invalid input or settings. The message names the cause and the fix."""


class StoreError(InputError):
    """The MLflow store is unreachable, or rejected a request."""


class StepSkippedWarning(RuntimeWarning):
    """An optional analysis or figure failed, and the run continued without it."""


def is_full_disk(error: BaseException) -> bool:
    """Return whether a write failed for lack of disk space or quota."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def format_names(names: Iterable[object], max_count: int = 8) -> str:
    """Return the first `max_count` names in quotes, and the number of remaining ones."""
    quoted = [repr(str(name)[:_MAX_NAME_LENGTH]) for name in names]
    suffix = f" and {len(quoted) - max_count:,} more" if len(quoted) > max_count else ""
    return ", ".join(quoted[:max_count]) + suffix


def suggest_nearest(value: object, choices: Iterable[str]) -> str:
    """Return a suggestion of the closest choice, with a leading space, or an empty string."""
    names_by_casefold = {name.casefold(): name for name in choices}
    nearest = get_close_matches(
        str(value).casefold(), names_by_casefold, n=1, cutoff=_MIN_SIMILARITY
    )
    return f" Did you mean {names_by_casefold[nearest[0]]!r}?" if nearest else ""
