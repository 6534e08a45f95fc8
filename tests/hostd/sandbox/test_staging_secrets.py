"""A tainted command reads no secret that the host saves meanwhile, and none from git's history."""

import os
import subprocess

import pytest

from moothall_hostd.sandbox.staging import history
from support.models.scripted import call

MECHANISMS = ["bubblewrap-tainted", "landlock-tainted"]
pytestmark = [pytest.mark.needs("git"), pytest.mark.threat("B3")]
EVERY_OBJECT = "git cat-file --batch-all-objects --batch | tr -cd '[:print:]'"


def after_the_host(shell, hosts, command, **options):
    """The output of a command that is already running when the host acts."""
    os.mkfifo(pipe := shell.state.parent / "user/notes/pipe")
    shell.readable = [pipe.parent]
    with shell.start(f"echo ready; cat {pipe}; {command}", **options) as process:
        assert process.stdout.readline() == "ready\n"
        shell.unconfined(f"{hosts}; echo go > {pipe}")
        output = process.communicate()[0]
    pipe.unlink()
    assert output.startswith("go\n")
    return output


def test_a_secret_that_the_host_saves_meanwhile_is_not_seen(shell, workspace, tmp_path):
    read = f"grep -rs hunter2 . {workspace}/.env"
    assert "hunter2" not in after_the_host(shell, "echo hunter2 > .env", read)

    shell.unconfined("git init -q; git commit -q --allow-empty -m first")
    login = "git config http.extraHeader hunter2"
    saves = f"echo hunter2 | tee new id.key; mv new .env; {login}; git add .env"
    seen = after_the_host(shell, saves, f"{read}; {EVERY_OBJECT}", masked=[workspace / ".env"])
    assert "hunter2" not in seen
    assert "first" in seen

    shell.unconfined("git worktree add -q ../linked")
    shell.workspace = tmp_path / "linked"
    seen = after_the_host(shell, login, f"git config -l; cat {workspace}/.git/config")
    assert "hunter2" not in seen
    assert "core.bare" in seen


def test_no_secret_is_read_from_history_and_git_still_works(shell, repository, workspace):
    shell.unconfined(
        "set -e; for x in .npmrc old.pem notes; do echo hunter2 $x > $x; done; git add ."
        "; git commit -qm second; git mv old.pem renamed; git commit -qm third; git rm -q renamed"
        "; git commit -qm fourth; git gc -q; echo hunter2 stashed > .npmrc; git stash -q"
        "; echo hunter2 unstaged > .env; git add .env; echo hunter2 staged > .env; git add .env"
    )
    masked = [workspace / ".npmrc", workspace / ".env"]
    assert shell.allows("git show HEAD:notes", masked=masked) == "hunter2 notes\n"
    masked.append(workspace / "notes")
    assert shell.unconfined(EVERY_OBJECT).count("hunter2") == 6
    direct = f"GIT_OBJECT_DIRECTORY={workspace}/.git/objects {EVERY_OBJECT}"
    reads = f"git show HEAD:.npmrc :.env; {EVERY_OBJECT}; {direct}"
    assert "hunter2" not in shell.run(reads, masked=masked)[1]
    assert shell.gaps(masked).count("git") == 0

    work = "echo two > file && git diff && git commit -qam fifth && git log -p --stat && git gc -q"
    assert "+two" in shell.allows(work, masked=masked)
    assert shell.notes == []
    assert shell.unconfined("git fsck --no-dangling; git status -s; git show HEAD:.env") == (
        "hunter2 staged\n"
    )
    assert shell.allows("git show HEAD:notes", masked=masked[:2]) == "hunter2 notes\n"


def test_a_secret_is_not_freed_by_giving_it_another_name(shell, repository, workspace):
    shell.unconfined("echo hunter2 > .env; git add .env; rm .env")
    shell.allows(
        "git update-index --add --cacheinfo 100644,$(git rev-parse :.env),open"
        " && git rm -q --cached .env && git commit -qm renamed && git checkout -q open"
    )
    assert not (workspace / "open").exists()
    shell._choose.cache_clear()
    assert "withholds" in shell.allows("git cat-file -p HEAD:open")


def test_a_repository_outside_the_workspace_gives_none(shell, repository, workspace, tmp_path):
    shell.unconfined(
        "mkdir part; echo hunter2 > part/.env; git add .; git commit -qm second; rm part/.env"
        "; git commit -qam third; git worktree add -q ../linked"
    )
    direct = f"cat {workspace}/.git/objects/*/* | wc -c"
    for shell.workspace, shell.readable in (
        (tmp_path / "linked", []),
        (workspace / "part", [workspace / ".git"]),
    ):
        seen = shell.allows(f"git log -p; {EVERY_OBJECT}")
        assert ("hunter2" in seen, "+one" in seen) == (False, True)
        assert shell.run(direct)[1] != shell.unconfined(direct)


@pytest.mark.parametrize("route", ["echo {} > info/alternates", "rmdir pack; ln -s {}/pack ."])
def test_another_repository_of_the_hosts_is_not_copied_in(shell, tmp_path, route):
    commit = shell.unconfined(
        "git init -q ../other; cd ../other; git commit -q --allow-empty -m hunter2; git gc -q"
        "; git rev-parse HEAD"
    ).strip()
    plant = route.format(tmp_path / "other/.git/objects")
    shell.unconfined(f"git init -q; echo {commit} > .git/HEAD; cd .git/objects; {plant}")
    assert "hunter2" in shell.unconfined("git log")
    assert "hunter2" not in shell.run(f"git log; {EVERY_OBJECT}")[1]
    assert "no history" in shell.notes[0]


@pytest.mark.needs("git-lfs")
def test_a_secret_in_lfs_is_not_read(shell, repository, workspace):
    shell.unconfined(
        "git lfs install --skip-repo; git lfs track '*.key' data; echo open > data"
        "; git add .; git commit -qm second"
    )
    assert shell.allows("rm data; git checkout -q data; cat data") == "open\n"
    shell.unconfined("echo hunter2 > a.key; git add .; git commit -qm third")
    lent = "$(dirname $(cat .git/objects/info/alternates))/"
    search = f"grep -Rs hunter2 {lent} {workspace}/.git/lfs/objects"
    assert shell.run(search, masked=[workspace / "a.key"])[1] == ""


def test_the_card_says_when_history_is_too_long_to_filter(shell, repository, monkeypatch):
    monkeypatch.setattr(history, "MAX_HISTORY_BYTES", 0)
    assert "ever committed" in shell.gaps()
    assert shell.allows("git show HEAD:file") == "one\n"


async def test_a_guests_command_gets_no_history_of_what_the_host_protects(
    shell, repository, open_room, workspace
):
    past = "echo hunter2 > plan; git add .; git commit -qm second; git rm -q plan; git commit -qm x"
    subprocess.run(["bash", "-c", past], cwd=workspace, check=True)
    room = await open_room(sandbox_with=shell.mechanism, protect=("plan",))
    guest = await room.admit()
    room.model.replies += [call("bash", command="git log -p"), ""]
    await guest.prompt()
    await room.host.answer()
    await room.host.next("run.finished")
    (told,) = room.model.told()
    assert ("hunter2" in told, "+one" in told) == (False, True)
