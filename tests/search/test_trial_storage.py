from pathlib import Path

import pytest

from pipeline import InputError
from pipeline.search.trial_storage import JournalTrialStorage
from tests.search.fake_executor import compute_peak_score, make_executor, run_fake_search


def make_peak_executor():
    return make_executor(lambda categorical, point, row_count: compute_peak_score(point, 4, 3))


def test_resumed_search_equals_an_uninterrupted_search():
    path = Path("study.log")
    first = make_peak_executor()
    uninterrupted = run_fake_search(first, JournalTrialStorage(path))
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    second = make_peak_executor()
    resumed = run_fake_search(second, JournalTrialStorage(path))
    assert 0 < len(second.requests) < len(first.requests)
    assert [(t.request, t.score) for t in resumed.trials] == [
        (t.request, t.score) for t in uninterrupted.trials
    ]


@pytest.mark.parametrize("damage", [b"not json\n", b"\xff\xfe\n", b"{}\n", b"[1]\n"])
def test_corrupt_study_error_names_the_file(damage):
    path = Path("study.log")
    run_fake_search(make_peak_executor(), JournalTrialStorage(path))
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:3], damage, *lines[3:]]))
    with pytest.raises(InputError, match=r"study\.log is damaged"):
        JournalTrialStorage(path)
