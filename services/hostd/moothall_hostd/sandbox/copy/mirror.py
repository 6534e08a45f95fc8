"""Rebuilds a dependency or build folder in a copy, from links and a few small files.

What names the workspace is rewritten to name the copy. The rest is a symbolic link to the
workspace's own, which commands can only read. Everything here blocks.
"""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from moothall_hostd.sandbox.copy.installing import LAYER_FILE
from moothall_hostd.sandbox.copy.kinds import Kind, is_virtualenv, kind_of
from moothall_hostd.sandbox.redirect import Redirect
from moothall_hostd.workspace.host_paths import children
from moothall_hostd.workspace.replace import FileChanged, open_folder

_MAX_COPIED_BYTES = 256 * 1024
# They hold scripts, links to a project's own packages, or code that finds the project by its path.
_OPENED = ("bin", ".bin", "composer")
_NAMES_SOURCES = (".pth", ".egg-link", ".py")
# 2000-01-01. Build output is dated before any source, so that `make` never takes it for current.
_LONG_AGO = 946_684_800


@dataclass(frozen=True)
class Mirror:
    """Makes the workspace's ignored folders in a copy, without the `hidden` paths."""

    redirect: Redirect
    hidden: Collection[Path]

    def installed(self, source: Path, target: Path) -> None:
        """Each package becomes one link."""
        if is_virtualenv(source):
            self._virtualenv(source, target)
            return
        for entry in self._start(source, target):
            if not _is_real_folder(entry):
                self._file_or_link(entry, target / entry.name)
            elif entry.name in _OPENED or entry.name.startswith("@") or is_virtualenv(entry):
                self.installed(entry, target / entry.name)
            else:
                (target / entry.name).symlink_to(entry)

    def built(self, source: Path, target: Path) -> None:
        """Build output becomes real files, as builds write over it in place."""
        top, ahead = source, [(source, target)]
        while ahead:
            source, target = ahead.pop()
            if not _is_real_folder(source):
                self._file_or_link(source, target, always_copy=True)
                with suppress(FileNotFoundError):
                    os.utime(target, (_LONG_AGO, _LONG_AGO), follow_symlinks=False)
            elif kind_of(source, in_build=source != top) is Kind.INSTALLED:
                self.installed(source, target)
            else:
                ahead += ((entry, target / entry.name) for entry in self._start(source, target))

    def _virtualenv(self, source: Path, target: Path) -> None:
        for entry in self._start(source, target):
            if not _is_real_folder(entry):
                self._file_or_link(entry, target / entry.name)
            elif entry.name == "site-packages":
                self._site_packages(entry, target / entry.name)
            elif entry.name == "bin":
                self.installed(entry, target / entry.name)
            else:
                self._virtualenv(entry, target / entry.name)

    def _site_packages(self, source: Path, target: Path) -> None:
        """The workspace's comes after the copy's on `sys.path`, so pip can install over it."""
        for entry in self._start(source, target):
            if entry.suffix in _NAMES_SOURCES and (found := _read(entry, _MAX_COPIED_BYTES)):
                content, mode = found
                if (changed := self.redirect.file(content)) != content or entry.suffix == ".pth":
                    _write(target / entry.name, changed, mode)
        (target / LAYER_FILE).write_bytes(bytes(source) + b"\n")

    def _start(self, source: Path, target: Path) -> Iterator[Path]:
        """Makes the folder, and gives what is to go in it."""
        target.mkdir()
        visible = (entry for entry in children(source) if entry not in self.hidden)
        return (entry for entry in visible if kind_of(entry) is not Kind.CACHE)

    def _file_or_link(self, source: Path, target: Path, *, always_copy: bool = False) -> None:
        if source.is_symlink():
            target.symlink_to(self.redirect.text(str(source.readlink())))
        elif found := _read(source, None if always_copy else _MAX_COPIED_BYTES):
            _write(target, self.redirect.file(found[0]), found[1])
        elif source.is_file():
            target.symlink_to(source)


def _is_real_folder(path: Path) -> bool:
    return not path.is_symlink() and os.access(path, os.X_OK) and path.is_dir()


def _read(path: Path, most: int | None) -> tuple[bytes, int] | None:
    """The bytes and the mode of a regular file, unless it is larger or cannot be read."""
    # A command in the main thread can turn any folder on the way into a link, at any moment.
    with suppress(OSError, FileChanged), open_folder(path.parent) as folder:
        descriptor = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            found = os.fstat(descriptor)
            if stat.S_ISREG(found.st_mode) and (most is None or found.st_size <= most):
                with os.fdopen(descriptor, "rb", closefd=False) as file:
                    return file.read(), found.st_mode & 0o777
        finally:
            os.close(descriptor)
    return None


def _write(path: Path, content: bytes, mode: int) -> None:
    path.write_bytes(content)
    path.chmod(mode | stat.S_IWUSR)
