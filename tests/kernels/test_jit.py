"""The cache of compiled code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from numba import config

from pipeline.kernels import jit

CALLEE = "from kernels.jit import compiled\n@compiled\ndef number():\n    return {}\n"
CALLER = """from callee import number
from kernels.jit import compiled
@compiled
def twice():
    return 2 * number()
print(twice(), len(twice.stats.cache_hits))
"""


def test_changing_a_callee_invalidates_the_cached_caller():
    Path("kernels").mkdir()
    shutil.copy(jit.__file__, "kernels")
    Path("caller.py").write_text(CALLER)
    outputs = []
    for number in (1, 1, 20):
        Path("callee.py").write_text(CALLEE.format(number))
        outputs.append(subprocess.check_output([sys.executable, "caller.py"], text=True).split())
    assert outputs == [["2", "0"], ["2", "1"], ["40", "0"]]


def test_compilation_works_without_a_writable_cache_directory(monkeypatch):
    Path("file").touch()
    monkeypatch.setattr(config, "CACHE_DIR", os.path.abspath("file/cache"))
    monkeypatch.setattr(config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")

    @jit.compiled
    def get_three():
        return 3

    assert get_three() == 3
    assert get_three.stats.cache_path is None
