"""Who may do without the browser client when npm fails."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support import ROOT

pytestmark = pytest.mark.needs("npm")


def test_a_failing_npm_stops_a_developer_and_a_release_but_not_an_install(tmp_path):
    source = tmp_path / "source"
    listing = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    offline = {"npm_config_offline": "true", "npm_config_cache": str(tmp_path / "empty")}

    def build(target, wanted=""):
        return subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "--target", target, "-d", tmp_path],
            cwd=source,
            env=os.environ | offline | {"MOOTHALL_BUILD_WEB": wanted},
            capture_output=True,
            text=True,
        )

    for stopped in (build("wheel:editable"), build("wheel", wanted="yes")):
        assert stopped.returncode
        assert "set MOOTHALL_BUILD_WEB=no" in stopped.stderr

    done = build("wheel")
    assert done.returncode == 0, done.stderr
    assert "warning: the browser client does not build" in done.stderr
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as packed:
        assert "moothall_relay/page.py" in packed.namelist()
        assert not [name for name in packed.namelist() if "/web/" in name]
