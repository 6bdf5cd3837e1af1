import os
import shutil

os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    DVC_NO_ANALYTICS="1",
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    MPLBACKEND="agg",
    MLFLOW_HTTP_REQUEST_MAX_RETRIES="0",
)
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "DVC_ROOT", "DVC_STAGE"):
    os.environ.pop(name, None)

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    from pipeline.tracking.store import connect

    directory = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        with connect():
            return directory / "mlflow.db"


@pytest.fixture
def store(empty_database, tmp_path):
    """An MLflow store in the test's directory, copied to avoid the slow migrations."""
    return shutil.copy(empty_database, tmp_path)


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium from the PATH.

    Playwright runs an event loop until it stops, so a wider scope would break the Dask tests.
    """
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable) as browser,
    ):
        yield browser


@pytest.fixture
def page(browser):
    """A new Playwright page of a laptop's size."""
    with browser.new_page(viewport={"width": 1280, "height": 720}) as page:
        yield page
