"""The JIT decorator of all inner loops, with an on-disk cache."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

_PACKAGE_DIRECTORY = Path(__file__).absolute().parents[1]


@cache
def _hash_compiled_sources() -> str:
    """Return a digest of the package's files that use @compiled or @intrinsic."""
    sources = [path.read_bytes() for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py"))]
    jit_sources = [code for code in sources if b"@compiled" in code or b"@intrinsic" in code]
    return hashlib.sha256(b"".join(jit_sources)).hexdigest()[:12]


def compiled(function: Callable[..., Any]) -> Any:
    """Compile `function` once per install, without the GIL. It must not see NaN or infinity."""
    # numba invalidates its cache by the function's own file only, although callees are inlined.
    # The qualified name is the cache key, so the digest invalidates it when a callee changes.
    function.__qualname__ += f"_{_hash_compiled_sources()}"
    dispatcher = numba.njit(
        function,
        nogil=True,
        fastmath={"nnan", "ninf", "nsz", "contract"},
        error_model="numpy",
        no_cfunc_wrapper=True,
    )
    with suppress(RuntimeError):  # No writable cache directory: compile in every process.
        dispatcher.enable_caching()
    return dispatcher
