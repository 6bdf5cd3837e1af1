import psutil
import pytest

from pipeline.config.schema import Settings
from pipeline.tracking.run_names import build_run_name
from pipeline.tracking.subprocess_logger import track_run_in_subprocess
from tests.support import get_logged_runs

SETTINGS = Settings()
RUN_NAME = build_run_name(SETTINGS, [])


@pytest.mark.parametrize(
    ("error", "status"), [(ValueError("no rows"), "FAILED"), (KeyboardInterrupt(), "KILLED")]
)
def test_exception_sets_the_run_status_and_stops_the_worker(store, error, status):
    def raise_in_tracked_block():
        with track_run_in_subprocess(SETTINGS, RUN_NAME, None) as logger:
            logger.log_settings()
            assert logger.get_result().run_id
            raise error

    before = set(psutil.Process().children())
    with pytest.raises(type(error)):
        raise_in_tracked_block()
    (logged,) = get_logged_runs()[1]
    assert (logged.info.status, logged.data.params["seed"]) == (status, "0")
    assert set(psutil.Process().children()) <= before


def test_dead_worker_is_reported_without_raising(store):
    before = set(psutil.Process().children())
    with track_run_in_subprocess(SETTINGS, RUN_NAME, None) as logger:
        (worker,) = set(psutil.Process().children()) - before
        worker.kill()
        logger.add_trials([])
        assert logger.get_result().error
