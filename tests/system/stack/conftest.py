import fcntl
import os
from pathlib import Path

import pytest

from system.stack import engine

_NO_ENGINE = "no container engine answers `docker version`"


def pytest_collection_modifyitems(items):
    """Without an engine these tests are skipped. In CI they run, and fail."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            # Whichever test comes first also waits for the build.
            item.add_marker(pytest.mark.timeout(900))
            if not os.environ.get("CI") and not engine.answers():
                item.add_marker(pytest.mark.skip(reason=f"{item.name}: {_NO_ENGINE}"))


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """Built once for a run, by the first of pytest-xdist's workers to need them."""
    folder = tmp_path_factory.getbasetemp()
    if os.environ.get("PYTEST_XDIST_WORKER"):
        folder = folder.parent
    with (folder / "images.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "images.built").exists():
            engine.build_images()
            (folder / "images.built").touch()
