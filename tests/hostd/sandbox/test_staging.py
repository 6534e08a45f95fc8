"""A tainted command in the main thread works in a staging copy, which is written back."""

import gc
import subprocess
import sys

import pytest

from moothall.errors import Denied
from moothall_hostd.sandbox.staging import tree
from support.models.scripted import call

MECHANISMS = ["bubblewrap-tainted", "landlock-tainted"]
pytestmark = pytest.mark.needs("git")


def files_in(root):
    found = (path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(root)): path.read_bytes() for path in found}


def meanwhile(shell, command, hosts):
    with shell.start(command) as process:
        assert process.communicate()[0] == ""
        shell.unconfined(hosts)
    return " ".join(shell.notes)


def test_every_kind_of_change_arrives_as_if_made_in_the_workspace(
    shell, repository, workspace, tmp_path, monkeypatch
):
    monkeypatch.setattr(tree, "SETTLED_NANOSECONDS", 0)
    shell.unconfined(
        "mkdir -p a/b c d/__pycache__; touch a/b/x c/y d/__pycache__/z e f; ln -s e link"
    )
    subprocess.run(["cp", "-a", workspace, twin := tmp_path / "twin"], check=True)
    steps = [
        "echo two > file; chmod +x e; mv a moved; ln -sf f link; rm -r d; mkdir -p empty/too",
        "rm -r c; echo now > c; rm f; mkdir f; echo in > f/it; printf 'a\\0b' > 'odd\n name'",
        "mkdir shut; echo kept > shut/in; chmod 0 shut; chmod 700 shut; touch -d 2001-01-01 file",
    ]
    listing = "find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort; date -r file +%Y"
    for step in steps:
        shell.allows(step)
        subprocess.run(["bash", "-c", step], cwd=twin, check=True)
        assert shell.notes == []
        assert shell.allows(listing) == shell.unconfined(listing)
        assert shell.unconfined(listing) == shell.unconfined(f"cd {twin}; {listing}")
    assert shell.unconfined(f"diff -r -x .git . {twin}") == ""
    shell.unconfined("echo six > file; rm c")
    assert shell.allows("cat file; test ! -e c; pwd > where") == "six\n"
    assert (workspace / "where").read_text() == f"{workspace}\n"


def test_commits_branches_and_stashes_reach_the_repository(shell, repository, workspace):
    shell.unconfined("echo private > .npmrc; git add .; git commit -qm second; git branch old")
    masked = [workspace / ".npmrc"]
    shell.allows("echo two > file", masked=masked)
    shell.allows("git switch -qc new && git commit -qam third && git branch -qD old", masked=masked)
    shell.allows("echo six > file && git stash -q && git pack-refs --all", masked=masked)
    assert shell.notes == []
    seen = "git fsck --no-dangling; git branch; git show --format=%s --stat=20; git stash list"
    assert shell.unconfined(f"{seen} | wc -l; git status -s").split() == [
        *("master", "*", "new", "third", "file", "|", "2", "+-"),
        *("1", "file", "changed,", "1", "insertion(+),", "1", "deletion(-)", "1"),
    ]
    index = (workspace / ".git/index").read_bytes()
    shell.allows("git status")
    assert (workspace / ".git/index").read_bytes() == index


@pytest.mark.threat("B3")
def test_no_secret_is_read_and_none_of_gits_controls_is_changed(shell, repository, workspace):
    shell.unconfined(
        "git config http.extraHeader private; git init -q nested; echo private > .env"
        "; git config core.hooksPath .husky; git config include.path ../team.cfg"
    )
    masked = [workspace / ".env"]
    assert shell.run(f"grep -rs private . {workspace} {workspace}/.env", masked=masked)[1] == ""
    before = files_in(workspace)
    names = ".git/hooks/pre-commit .git/config nested/.git/config .husky/pre-commit team.cfg .env"
    for command in (
        f"for x in {names} .git/commondir new.pem; do echo x | tee -a $x {workspace}/$x; done",
        f"rm -f {names}",
        "mv file file.key",
        "rm -r .git",
    ):
        shell.run(command, masked=masked)
        assert "were not kept" in shell.notes[0]
        assert files_in(workspace) == before, command


def test_what_the_host_does_meanwhile_is_kept_and_the_command_is_told(shell, repository, workspace):
    shell.unconfined("echo one | tee other gone")
    command = "echo mine | tee file other new > /dev/null; rm gone"
    told = meanwhile(shell, command, "echo hosts | tee file new gone")
    assert told.endswith("the host changed them meanwhile: file, gone, new.")
    assert shell.allows("cat file new gone other") == "hosts\n" * 3 + "mine\n"

    # An editor's `git status` rewrites the index, and is no reason to drop a commit.
    assert meanwhile(shell, "git add . && git commit -qm mine", "touch file; git status") == ""
    mine = "echo more > other; git commit -qam lost; git tag lost"
    told = meanwhile(shell, mine, "git commit -q --allow-empty -m hosts")
    assert "no commit, branch or staged change was kept" in told
    assert shell.unconfined("git log --format=%s; git tag; git status -s") == (
        "hosts\nmine\nfirst\n M other\n"
    )


def test_under_landlock_packages_are_borrowed_and_output_is_written_back(shell_under, workspace):
    shell = shell_under("landlock")
    shell.unconfined("git init -q")
    (workspace / ".gitignore").write_text(".venv/\ndist/\nnode_modules/\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", workspace / ".venv"], check=True)
    (site,) = workspace.glob(".venv/lib/*/site-packages")
    (site / "app.pth").write_text(f"{workspace}/src\n")
    shell.unconfined("mkdir src dist; echo 'print(1)' > src/app.py; echo old > dist/out")
    run = ".venv/bin/python -m app"
    assert shell.allows(f"echo 'print(22)' > src/app.py; {run} | tee dist/out") == "22\n"
    assert (shell.notes, (workspace / "dist/out").read_text()) == ([], "22\n")

    shell.allows("cd .venv/lib/*/site-packages && echo 'print(3)' > added.py")
    assert shell.notes[0].startswith("Its changes to .venv are seen only by sandboxed commands")
    assert not (site / "added.py").exists()
    assert shell.allows(".venv/bin/python -m added") == "3\n"
    (site / "hosts.py").write_text("print(4)")
    assert shell.allows(".venv/bin/python -m hosts") == "4\n"

    shell.allows("mkdir -p node_modules/dep; echo cert > node_modules/dep/ca.pem")
    assert (workspace / "node_modules/dep/ca.pem").exists()
    assert shell.allows("cat node_modules/dep/ca.pem") == "cert\n"
    assert "except those to installed packages" in shell.gaps()


def test_the_copy_has_a_limit_and_goes_with_its_room(shell, repository, home, monkeypatch):
    (abandoned := home / "staging/abandoned").mkdir(parents=True)
    shell.allows("true")
    assert not abandoned.exists()
    monkeypatch.setattr(tree, "MAX_STAGED_BYTES", 1)
    if shell.mechanism == "landlock":
        with pytest.raises(Denied, match="install bubblewrap"):
            shell.run("true")
    else:
        assert "too large to copy" in shell.gaps()
        shell.stops("cat file", masked=[shell.workspace / "file"])
        assert "too large to copy" in shell.notes[0]
    shell._choose.cache_clear()
    gc.collect()
    assert list((home / "staging").iterdir()) == []


async def test_a_guests_command_can_name_the_workspace_and_is_undone_as_ever(open_room, workspace):
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    room = await open_room(sandbox_with="landlock")
    guest = await room.admit()
    room.model.replies += [call("bash", command=f"echo made > {workspace}/file; pwd"), ""]
    await guest.prompt()
    await room.host.answer()
    await room.host.next("run.finished")
    assert room.model.told() == [f"{workspace}\n"]
    assert (workspace / "file").read_text() == "made\n"
    await room.host.call("run.undo")
    assert not (workspace / "file").exists()
