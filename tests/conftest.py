"""Every test is repeatable, and none can reach the user's own store or settings."""

import gc
import logging
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    # Both depend on the machine's speed or on the size of a history, not on the code under test.
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.data_too_large],
)
settings.load_profile("seeded")

_FOLDERS = ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME")


def pytest_collection_finish():
    """The modules and the tests stay to the end, so no collection need walk them."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory):
    """The home is apart from `tmp_path`, which a test may expect to be empty."""
    # To number a new folder, `mktemp` would list those of all the tests before.
    home = Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp()))
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("FOLDLINE_")]:
            patch.delenv(name)
        for name in _FOLDERS:
            patch.setenv(name, str(home / name.lower()))
        # macOS and Windows derive the folders from these.
        for name in ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"):
            patch.setenv(name, str(home))
        yield


@pytest.fixture(autouse=True)
def _own_logging():
    """A command configures logging for the whole process, and some tests run one in-process."""
    loggers = [logging.getLogger(name) for name in ("", "foldline", "foldline.events")]
    before = [(logger, logger.level, set(logger.handlers)) for logger in loggers]
    yield
    logging.captureWarnings(False)
    for logger, level, handlers in before:
        logger.setLevel(level)
        for handler in set(logger.handlers) - handlers:
            logger.removeHandler(handler)
