"""The demo, away from the checkout, as someone who installed Moothall would run it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]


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
