"""The demo, away from the checkout, as someone who installed Moothall would run it."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from uv import find_uv_bin

from support import ROOT


def run(*command, cwd):
    done = subprocess.run(
        command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """What a clone would hold if the work tree were committed."""
    copy = tmp_path / "source"
    listing = ("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in run(*listing, cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "-m", "all"]):
        run("git", *identity, *step, cwd=copy)
    return copy


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_a_plain_install(repository, workspace, tmp_path, source):
    uv, venv = find_uv_bin(), tmp_path / "venv"
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(uv, "build", "--out-dir", tmp_path, cwd=repository)
        (requirement,) = tmp_path.glob("*.whl")
    run(uv, "venv", "--python", sys.executable, venv, cwd=workspace)
    locked = ("--constraints", ROOT / "requirements/dev.txt")
    run(uv, "pip", "install", "--python", venv, *locked, requirement, cwd=workspace)
    shutil.rmtree(repository)

    output = run(venv / "bin/moothall", "demo", cwd=workspace)

    assert "The project's test passes." in output
    assert "The log is verified" in output
    if shutil.which("npm") or os.environ.get("CI"):
        (bundle,) = venv.glob("lib/*/site-packages/moothall_relay/web")
        assert 'src="assets/app.js"' in (bundle / "index.html").read_text()
        assert "Noise_XK_25519_ChaChaPoly_SHA256" in (bundle / "app.js").read_text()


def test_without_npm_the_build_warns_and_leaves_the_browser_client_out(repository, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", tmp_path]
    done = subprocess.run(
        build, cwd=repository, env=os.environ | {"PATH": ""}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "the browser client needs npm" in done.stderr
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as packed:
        assert "moothall_relay/page.py" in packed.namelist()
        assert not [name for name in packed.namelist() if "/web/" in name]
