"""Writing a staging copy back loses nothing of the host's, and plants nothing in its repository."""

import errno

import pytest

from moothall_hostd.sandbox.staging import write_back

MECHANISMS = ["bubblewrap-tainted"]
pytestmark = pytest.mark.needs("git")
SOUND = "git fsck --no-dangling && git log --format=%s && git show HEAD:file"
FORGE = """
import os, subprocess, zlib
name = subprocess.check_output(["git", "rev-parse", "HEAD:file"], text=True).strip()
os.makedirs(f".git/objects/{name[:2]}")
open(f".git/objects/{name[:2]}/{name[2:]}", "wb").write(zlib.compress(b"blob 4\\0bad\\n"))
"""


def fill_disk_at(monkeypatch, part):
    replace_entry = write_back.replace_entry

    def failing(path, before, after, **options):
        if after and part in str(path):
            raise OSError(errno.ENOSPC, "No space left on device")
        replace_entry(path, before, after, **options)

    monkeypatch.setattr(write_back, "replace_entry", failing)


@pytest.mark.parametrize(
    ("fails", "command"),
    [
        (".git/objects/", "git commit -q --allow-empty -m second"),
        ("packed-refs", "git pack-refs --all"),
        (".git/refs/heads/new", "git switch -qc new"),
        ("app/copy", "cp file copy && rm file"),
    ],
)
def test_a_full_disk_loses_no_file_and_no_branch(shell, repository, monkeypatch, fails, command):
    fill_disk_at(monkeypatch, fails)
    shell.allows(command)
    assert "No space left" in shell.notes[0]
    assert shell.unconfined(f"{SOUND} && cat file") == "first\none\none\n"


def test_the_hosts_uncommitted_work_outlasts_a_stash_that_is_not_kept(
    shell, repository, workspace, monkeypatch
):
    shell.unconfined("echo unsaved > file")
    with shell.start("git stash -q") as process:
        process.communicate()
        shell.unconfined("git commit -q --allow-empty -m hosts")
    assert "a stash" in shell.notes[-1]
    assert (workspace / "file").read_text() == "unsaved\n"

    shell.unconfined("git stash -q")
    fill_disk_at(monkeypatch, "app/file")
    shell.allows("git stash pop -q")
    assert shell.unconfined("git show stash:file") == "unsaved\n"


@pytest.mark.threat("B3")
@pytest.mark.parametrize(
    "command",
    [
        'python -c "$FORGE"',
        'blob=$(git rev-parse HEAD:file); python -c "$FORGE"; rm .git/objects/info/alternates'
        "; echo $blob | git pack-objects -q .git/objects/pack/pack; rm -r .git/objects/??",
        "mv .git/refs refs; ln -s ../refs .git/refs",
        "git init -q sub; echo /elsewhere > sub/.git/objects/info/alternates",
    ],
)
def test_no_forged_object_link_or_alternate_is_kept(
    shell, repository, workspace, monkeypatch, command
):
    monkeypatch.setenv("FORGE", FORGE)
    shell.unconfined("git gc -q; git branch loose")
    stored = "find .git/objects .git/refs -type f | sort; find . -name alternates"
    before = shell.unconfined(stored)
    shell.allows(command)
    assert "were not kept" in shell.notes[0]
    assert shell.unconfined(stored) == before


def test_a_clone_works_afterwards_and_a_pruned_object_is_stored_again(shell, repository):
    shell.allows("git clone -q . ../app/clone && git repack -qad")
    assert shell.notes == []
    assert shell.unconfined(f"cd clone && {SOUND}") == "first\none\n"
    shell.unconfined("rm -rf clone; echo two > file; git add file")
    shell.allows("true")
    shell.unconfined("git reset -q; git gc -q --prune=now")
    shell.allows("git commit -qam second")
    assert shell.unconfined(SOUND) == "second\nfirst\ntwo\n"


def test_installed_packages_are_changed_in_place_but_for_what_is_hidden(
    shell, repository, workspace
):
    shell.unconfined(
        "printf 'node_modules\\ndist' > .gitignore; mkdir -p dist node_modules/a/b"
        "; echo hunter2 > node_modules/a/b/.env"
    )
    masked = [workspace / "node_modules/a/b/.env"]
    shell.allows("echo new > node_modules/added && rm -r dist", masked=masked)
    assert shell.notes == []
    assert shell.unconfined("cat node_modules/added; ls") == "new\nfile\nnode_modules\n"
    assert shell.run("grep -rs hunter2 .", masked=masked)[1] == ""
    assert "busy" in shell.run("mv node_modules/a node_modules/c", masked=masked)[1]


@pytest.mark.threat("B3")
def test_what_the_hosts_command_compiled_is_not_left_for_a_guests(shell_under, workspace):
    shell = shell_under("landlock")
    shell.unconfined("git init -q; echo 'key = \"hunter2\"' > local.py")
    shell.allows("python -m py_compile local.py && grep -rq hunter2 __pycache__")
    shell.tainted = True
    assert shell.run("grep -rs hunter2 .", masked=[workspace / "local.py"])[1] == ""
