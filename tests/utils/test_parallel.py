from pipeline.utils.parallel import get_thread_count, parallel_map


def test_default_thread_count_respects_the_cpu_limit(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert (get_thread_count(), get_thread_count(-1), get_thread_count(3)) == (1, 1, 3)


def test_parallel_map_preserves_order():
    assert parallel_map(abs, range(0, -50, -1), thread_count=3) == list(range(50))
