"""Which paths the file tools may touch."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import BinaryIO

from moothall.errors import Invalid
from moothall_hostd.protected import folded, is_protected
from moothall_hostd.tools.plan import ToolError


class Workspace:
    def __init__(self, root: Path, home: Path) -> None:
        self.root = root.expanduser().resolve()
        if not self.root.is_dir():
            raise Invalid(f"The workspace {root} is not a folder. Check --workspace.")
        if not str(self.root).isprintable():
            raise Invalid(f"The workspace's path {str(self.root)!r} is not plain text. Rename it.")
        if home.is_relative_to(self.root) or self.root.is_relative_to(home):
            raise Invalid(
                f"The workspace {self.root} overlaps Moothall's own state in {home}, which holds "
                "the room's keys. Start in a project's folder, or set MOOTHALL_HOME elsewhere."
            )

    def resolve(self, given: str, *, writing: bool = False) -> Path:
        """The real target of a path, if a tool may touch it."""
        if "\0" in given:
            raise ToolError("A path cannot hold a NUL character.")
        named = Path(os.path.normpath(self.root / given))
        real = Path(os.path.realpath(self.root / given))
        # realpath gives up at a loop of links, and leaves the links after it unresolved.
        if os.path.realpath(real) != str(real):
            raise ToolError(f"{given} goes through a loop of links. Use a plain path.")
        if not real.is_relative_to(self.root):
            raise ToolError(f"{given} is outside the workspace. Use a path inside it.")
        names = [*real.relative_to(self.root).parts]
        if named.is_relative_to(self.root):
            names += named.relative_to(self.root).parts
        if any(map(is_protected, names)):
            raise ToolError(f"{given} is protected, as it may hold secrets. Work without it.")
        if writing and ".git" in map(folded, names):
            raise ToolError(f"{given} is part of git's own data, which file tools never write.")
        return real

    def show(self, path: PurePath) -> str:
        return os.fsencode(path.relative_to(self.root)).decode(errors="backslashreplace")


@contextmanager
def open_file(real: Path) -> Iterator[BinaryIO]:
    """Open a regular file. Opening a FIFO does not wait, and a link put there since is refused."""

    def opener(path: str, flags: int) -> int:
        return os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW)

    with open(real, "rb", opener=opener) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise ToolError(f"{real.name} is not a regular file.")
        if b"\0" in file.read(8192):
            raise ToolError(
                f"{real.name} holds NUL bytes, so it is binary or UTF-16, and not text."
            )
        file.seek(0)
        yield file
