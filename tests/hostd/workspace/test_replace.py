"""`replace_file` against other programs that use the same file, on a real disk."""

import ctypes
import errno
import os
import struct
import subprocess
import sys

import pytest

from moothall_hostd.workspace import file_syscalls, replace
from moothall_hostd.workspace.replace import Entry, FileChanged, clear_leftovers, replace_file


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


def save_by_rename(file, content):
    file.with_name("new").write_bytes(content)
    file.with_name("new").replace(file)


@pytest.fixture
def file(workspace):
    (workspace / "a.py").write_bytes(b"old")
    return workspace / "a.py"


@pytest.fixture(params=["exchange", "hard links", "plain renames"])
def file_system(request, monkeypatch):
    def no_link(*_, **__):
        raise OSError(errno.EPERM, "no hard links here")

    if request.param != "exchange":
        monkeypatch.setattr(file_syscalls, "_rename", None)
    if request.param == "plain renames":
        monkeypatch.setattr(os, "link", no_link)


@pytest.fixture
def before_each_swap(monkeypatch):
    """Runs these in turn, each at the last moment before a file is moved."""

    def arrange(*steps):
        waiting, swap = list(steps), replace._swap

        def step_then_swap(*arguments, **options):
            if waiting:
                waiting.pop(0)()
            swap(*arguments, **options)

        monkeypatch.setattr(replace, "_swap", step_then_swap)

    return arrange


def test_the_new_file_has_the_old_ones_owner_and_mode_and_no_hard_link_is_written_through(
    file, file_system, tmp_path
):
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(file, *owner)
    file.chmod(0o750)
    subprocess.run(["ln", file, tmp_path / "outside"], check=True)
    replace_file(file, b"old", b"ours")
    found = file.stat()
    assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (*owner, 0o750)
    assert contents(file.parent) == {"a.py": b"ours"}
    assert (tmp_path / "outside").read_bytes() == b"old"


@pytest.mark.parametrize("before", [b"old", None])
def test_a_save_after_the_last_check_stays(file, file_system, before_each_swap, before):
    if before is None:
        file.unlink()
    before_each_swap(lambda: save_by_rename(file, b"saved"))
    with pytest.raises(FileChanged):
        replace_file(file, before, b"ours")
    assert contents(file.parent) == {"a.py": b"saved"}


def test_two_saves_during_one_replacement_are_both_kept(file, file_system, before_each_swap):
    before_each_swap(lambda: save_by_rename(file, b"one"), lambda: save_by_rename(file, b"two"))
    with pytest.raises(FileChanged):
        replace_file(file, b"old", b"ours")
    assert file.read_bytes() == b"one"
    assert [each.read_bytes() for each in file.parent.glob("a.conflict-*.py")] == [b"two"]


def test_a_file_that_is_open_for_writing_is_not_replaced(file):
    with file.open("ab") as held:
        with pytest.raises(OSError, match=r"has a\.py open for writing"):
            replace_file(file, b"old", b"ours")
        held.write(b" and more")
    assert contents(file.parent) == {"a.py": b"old and more"}


def test_the_last_that_a_file_watcher_hears_is_that_the_file_has_arrived(file):
    libc, moved_from, moved_to = ctypes.CDLL(None), 0x40, 0x80
    with os.fdopen(libc.inotify_init(), "rb", buffering=0) as watcher:
        libc.inotify_add_watch(watcher.fileno(), bytes(file.parent), moved_from | moved_to)
        replace_file(file, b"old", b"ours")
        events, heard = watcher.read(4096), []
    while events:
        _, kind, _, size = struct.unpack_from("iIII", events)
        heard.append((events[16 : 16 + size].rstrip(b"\0"), kind))
        events = events[16 + size :]
    assert dict(heard)[b"a.py"] == moved_to


def test_a_link_in_place_of_a_folder_or_the_file_is_not_followed(file, tmp_path):
    (link := tmp_path / "link").symlink_to(file.parent)
    (tmp_path / "b.py").symlink_to(file)
    for path, before in ((link / "a.py", b"old"), (link / "c", None), (tmp_path / "b.py", b"old")):
        with pytest.raises(FileChanged):
            replace_file(path, before, b"ours")
    assert contents(file.parent) == {"a.py": b"old"}


def test_folders_are_made_but_never_the_root(workspace):
    replace_file(workspace / "a/b/c", None, b"ours", root=workspace)
    workspace.rename(workspace.with_name("moved"))
    with pytest.raises(FileChanged):
        replace_file(workspace / "a/b/d", None, b"ours", root=workspace)
    assert not workspace.exists()


KILLED = """
import os, sys
from pathlib import Path
from moothall_hostd.workspace import replace

setattr(replace, sys.argv[2], lambda *_, **__: os._exit(9))
if sys.argv[2] == "rename_to_new":
    replace.exchange = lambda *_: False
replace.replace_file(Path(sys.argv[1]), b"old", b"ours")
"""


@pytest.mark.parametrize(
    ("step", "left"), [("_swap", b"old"), ("sync_folder", b"ours"), ("rename_to_new", b"old")]
)
def test_what_a_crash_leaves_is_cleared(file, step, left):
    assert subprocess.run([sys.executable, "-c", KILLED, file, step]).returncode == 9
    assert list(file.parent.glob(".moothall-*"))
    clear_leftovers(file, Entry(b"old"), Entry(b"ours"))
    assert contents(file.parent) == {"a.py": left}


def test_a_save_that_a_crash_left_under_the_temporary_name_is_kept(file):
    subprocess.run([sys.executable, "-c", KILLED, file, "sync_folder"])
    next(file.parent.glob(".moothall-*")).write_bytes(b"saved")
    clear_leftovers(file, Entry(b"old"), Entry(b"ours"))
    assert [each.read_bytes() for each in sorted(file.parent.glob("a.*"))] == [b"saved", b"ours"]
