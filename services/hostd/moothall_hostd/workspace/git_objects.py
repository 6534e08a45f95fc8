"""What Moothall's own git directories share: the one for undo, and the one for threads' copies."""

import hashlib
import os
import subprocess
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import NamedTuple

LINK, EXECUTABLE, PLAIN = "120000", "100755", "100644"
# This file outranks every .gitattributes, so bytes are stored as they are.
_ATTRIBUTES = "* -text -eol -crlf -filter -ident !working-tree-encoding !diff\n"
_CONFIG = """\
[core]
repositoryformatversion = 0
filemode = true
hooksPath = /dev/null
fsmonitor = false
protectNTFS = false
"""


class Change(NamedTuple):
    """A change to one file. Each side is "MODE BLOB_ID", or "" where there is no file."""

    path: str
    before: str
    after: str

    def reversed(self) -> "Change":
        return Change(self.path, self.after, self.before)


def side_of(mode: str, content: bytes) -> str:
    """What a `Change` would call this file."""
    blob = hashlib.sha1(b"blob %d\0" % len(content), usedforsecurity=False)
    blob.update(content)
    return f"{mode} {blob.hexdigest()}"


def create_git_dir(folder: Path, more_config: str) -> None:
    """Or brings its settings up to date. HEAD is written last."""
    for name in ("objects", "refs", "info"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "config").write_text(_CONFIG + more_config)
    (folder / "info/attributes").write_text(_ATTRIBUTES)
    (folder / "HEAD").write_text("ref: refs/heads/none\n")


def environment_for(git_dir: Path) -> dict[str, str]:
    """Nothing of the user's, so that no setting of theirs or the workspace's is read."""
    return {
        "GIT_DIR": str(git_dir),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "HOME": str(git_dir),
        "PATH": os.defpath,
        "LC_ALL": "C",
    }


def read_sides(
    program: str, git_dir: Path, sides: Iterable[str], if_missing: Exception
) -> Generator[bytes, None, None]:
    """The content of each in turn, which is empty where there is no file."""
    with subprocess.Popen(
        [program, "cat-file", "--batch"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=git_dir.parent,
        env=environment_for(git_dir),
        start_new_session=True,
    ) as git:
        assert git.stdin
        assert git.stdout
        for side in sides:
            if not side:
                yield b""
                continue
            git.stdin.write(f"{side.split()[1]}\n".encode())
            git.stdin.flush()
            header = git.stdout.readline().split()
            if header[1:2] != [b"blob"]:
                raise if_missing
            yield git.stdout.read(int(header[2]) + 1)[:-1]


def parse_changes(listed: bytes) -> list[Change]:
    """What `git diff-tree -r -z` printed."""
    fields, changes = split(listed), []
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, kind = facts.removeprefix(":").split()
        before = "" if kind == "A" else f"{old_mode} {old}"
        after = "" if kind == "D" else f"{new_mode} {new}"
        changes.append(Change(path, before, after))
    return changes


def split(listed: bytes) -> list[str]:
    """What git printed with `-z`."""
    return os.fsdecode(listed).split("\0")[:-1]


def joined(names: Iterable[str]) -> bytes:
    """What git reads with `-z`."""
    return os.fsencode("".join(f"{name}\0" for name in names))
