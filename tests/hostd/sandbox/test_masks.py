"""Any number of files can be hidden, they stay hidden, and work goes on around them."""

import asyncio
import subprocess
import sys
from contextlib import ExitStack

import pytest

from moothall.errors import Denied
from moothall_hostd.sandbox.git import skip_worktree
from moothall_hostd.sandbox.mechanisms.bubblewrap import MAX_MOUNTS
from support.rooms import PATIENCE

MECHANISMS = ["bubblewrap"]
pytestmark = pytest.mark.needs("git")
KILLED = """
import os, sys
from pathlib import Path
from moothall_hostd.sandbox.choice import choose_sandbox
workspace, state = map(Path, sys.argv[1:])
sandbox = choose_sandbox("bubblewrap", workspace, state)
with sandbox.confine(network=False, masked=[workspace / "file"], environment={}):
    os.chdir(workspace)
    os.system("git ls-files -v > seen")
    os.kill(os.getpid(), 9)
"""


def private(workspace, *names):
    paths = [workspace / name for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("private")
    return paths


def test_thousands_of_files_are_all_hidden_and_their_neighbours_are_not(shell, workspace):
    masked = private(workspace, *(f"keys/{n}.pem" for n in range(3000)), "a/b/c/.env")
    shell.unconfined("mkdir keys/src && echo open > keys/README && ln -s README keys/link")
    shell.stops("grep -rq private .", masked=masked)
    work = "echo more >> keys/README && touch keys/src/new && cat keys/link"
    assert shell.allows(work, masked=masked) == "open\nmore\n"
    assert (workspace / "keys/src/new").exists()
    shell.stops("touch keys/new", masked=masked)


def test_more_files_than_can_be_hidden_refuse_the_command_with_the_cause(shell, workspace):
    masked = private(workspace, *(f"{n}.log" for n in range(MAX_MOUNTS + 1)))
    with pytest.raises(Denied, match=r"\./ has the most, with 2,001"):
        shell.gaps(masked)
    with pytest.raises(Denied, match="mounts to hide"):
        shell.run("true", masked=masked)


def test_a_hidden_file_cannot_be_moved_by_its_folders_and_others_can(shell, repository, workspace):
    masked = private(workspace, "config/local/secrets.yml")
    shell.allows("git mv file config/local/ && git mv config/local/file config/", masked=masked)
    for move in ("mv config/local config/open", "mv config node_modules"):
        assert "busy" in shell.run(move, masked=masked)[1]
    assert masked[0].exists()


def test_mounts_cannot_be_changed_from_a_namespace_of_its_own(shell_under):
    shell = shell_under("bubblewrap-0")
    # A new user and mount namespace, and then the most harmless change: making `/` private.
    calls = "c.unshare(0x10020000) or c.mount(None, b'/', None, 0x44000, None)"
    shell.stops(f'python -c "import ctypes; c = ctypes.CDLL(None); exit({calls})"')


def test_a_hard_link_to_a_hidden_file_is_hidden(shell, workspace):
    file, inside = private(workspace, ".env", "private/plan")
    shell.unconfined("ln .env copy && mkdir docs && ln private/plan docs/plan")
    shell.stops("grep -rq private .", masked=[file, inside.parent])


@pytest.mark.parametrize(
    "work",
    [
        "git add -A && git commit -qm next",
        "git commit -qam next",
        "git stash -qu && git stash pop -q && git commit -qam next",
        "git commit -qm next file && git reset -q --hard && git clean -qfd",
        "git reset -q && git add . && git commit -qm next; git clean -qfdx; true",
    ],
)
def test_git_neither_fails_at_hidden_files_nor_changes_them(shell, repository, workspace, work):
    tracked = private(workspace, ".npmrc", "private/plan")
    shell.unconfined("git add . && git commit -qm second && echo ' edit' | tee -a .npmrc private/*")
    untracked = private(workspace, ".env", "odd [name]*.key")
    masked = [workspace / ".npmrc", workspace / "private", *untracked]
    before = shell.unconfined("git status --short")

    assert shell.allows("echo two > file && git status --short", masked=masked) == " M file\n"
    shell.allows(work, masked=masked)
    assert shell.unconfined("git show --format=%s --name-status") == "next\n\nM\tfile\n"
    assert shell.unconfined("git status --short") == before
    assert [path.read_text() for path in tracked] == ["private edit\n"] * 2
    assert [path.read_text() for path in untracked] == ["private"] * 2


def test_the_card_names_a_hidden_file_that_git_can_still_show(shell, repository, workspace):
    masked = private(workspace, ".env", ".npmrc")
    assert shell.gaps(masked) == ""
    shell.unconfined("git add .npmrc && git commit -qm second")
    assert shell.gaps(masked) == "With git it can read what was committed of .npmrc."
    assert shell.allows("git show HEAD:.npmrc", masked=masked) == "private"


def test_a_file_that_the_host_has_git_skip_is_still_skipped_after(shell, repository, workspace):
    shell.unconfined("git update-index --skip-worktree file")
    shell.allows("git status", masked=[workspace / "file"])
    assert shell.unconfined("git ls-files -v") == "S file\n"


def test_a_locked_index_refuses_the_command_and_delays_the_clean_up(
    shell, repository, workspace, monkeypatch
):
    monkeypatch.setattr(skip_worktree, "sleep", lambda _seconds: None)
    masked = [workspace / "file"]
    shell.allows("touch .git/index.lock", masked=masked)
    assert "index.lock" in shell.notes[0]
    (workspace / ".git/index.lock").unlink()
    shell.allows("true")
    assert shell.unconfined("git ls-files -v; touch .git/index.lock") == "H file\n"
    with pytest.raises(Denied, match=r"index\.lock"):
        shell.run("true", masked=masked)


def test_no_filter_or_hook_runs_outside_while_git_is_prepared(shell, repository, workspace):
    shell.unconfined(
        "git config filter.f.clean ./script && git config core.fsmonitor ./script"
        " && ln -s ../../script .git/hooks/post-index-change"
        # A file as new as the index is read, through its filter, whenever the index is written.
        " && touch -d tomorrow later && git add later && echo '* filter=f' > .gitattributes"
        " && printf '#!/bin/sh\\ntouch ../escaped; cat' > script && chmod +x script"
    )
    shell.allows("true", masked=[workspace / "file"])
    assert not (workspace.parent / "escaped").exists()
    shell.unconfined("git -c core.fsmonitor= update-index --skip-worktree file </dev/null")
    assert (workspace.parent / "escaped").exists()


def test_git_passes_over_hidden_files_in_a_sparse_checkout(shell, repository, workspace):
    masked = private(workspace, ".npmrc")
    shell.unconfined("git add . && git commit -qm second && git sparse-checkout set src")
    assert shell.allows("echo two > file && git add -A && git status -s", masked=masked) == (
        "M  file\n"
    )
    assert shell.unconfined("git ls-files -v") == "H .npmrc\nH file\n"


def test_the_sandbox_waits_for_the_hosts_git_to_unlock_the_index(
    shell, repository, workspace, monkeypatch
):
    lock = workspace / ".git/index.lock"
    monkeypatch.setattr(skip_worktree, "sleep", lambda _seconds: lock.unlink())
    lock.touch()
    shell.allows("touch .git/index.lock", masked=[workspace / "file"])
    assert shell.notes == []
    assert shell.unconfined("git ls-files -v") == "H file\n"


async def test_the_hosts_edit_shows_again_after_hostd_is_killed(shell, repository, workspace):
    (workspace / "file").write_text("edited")
    await asyncio.to_thread(subprocess.run, [sys.executable, "-c", KILLED, workspace, shell.state])
    assert (workspace / "seen").read_text() == "S file\n"
    # What clears the bit is no child of this test, so there is no event to wait on.
    async with asyncio.timeout(PATIENCE):
        while shell.unconfined("git --no-optional-locks status -s file") != " M file\n":
            await asyncio.sleep(0.1)


def test_a_command_is_not_left_unguarded_when_another_rooms_ends(shell, repository, workspace):
    masked = [private(workspace, "private/plan")[0].parent]
    shell.unconfined("git add . && git commit -qm second")
    first, second = (
        shell.sandbox.confine(network=False, masked=masked, environment={}) for _ in range(2)
    )
    with ExitStack() as later:
        with first:
            later.enter_context(second)
        assert "S private/plan" in shell.unconfined("git ls-files -v")
    assert "H private/plan" in shell.unconfined("git ls-files -v")
