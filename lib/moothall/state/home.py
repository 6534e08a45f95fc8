"""Where Moothall keeps its state, and how it keeps it private."""

import fcntl
import os
import socket
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from moothall.errors import Conflict, NotFound

KEYS_NAME = "keys"
REVOKED_NAME = "revoked"
SOCKET_NAME = "hostd.sock"


def moothall_home() -> Path:
    chosen = os.environ.get("MOOTHALL_HOME") or platformdirs.user_data_dir("moothall")
    return Path(chosen).expanduser().resolve()


def private_folder(home: Path, *names: str) -> Path:
    """Make a folder under the home, each level of it for its owner alone."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in names:
        home /= name
        home.mkdir(mode=0o700, exist_ok=True)
    return home


@contextmanager
def file_lock(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Exclude other processes. Without `wait`, a lock that is held raises `BlockingIOError`."""
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def replace_file(path: Path, pieces: Iterable[bytes], prefix: str | None = None) -> None:
    """Write a file whole or not at all, for its owner alone. `prefix` names the temporary file."""
    descriptor, temporary = tempfile.mkstemp(prefix=prefix, dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def write_private(path: Path, text: str) -> None:
    """Replace a file so that it outlasts a power cut."""
    path = path.resolve()
    try:
        replace_file(path, [text.encode()])
    except OSError as error:
        # A failed write names no file, and a failed open names the temporary one.
        raise OSError(error.errno, error.strerror, str(path)) from None
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """A new name outlasts a power cut only after this. Not every file system offers it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def find_room(home: Path, room: str) -> Path:
    """The folder of the room with this id, or the only one whose id starts so."""
    prefix = room.strip().lower()
    found = [path for path in home.glob("rooms/*") if prefix and path.name.startswith(prefix)]
    if not found:
        raise NotFound(f"There is no room {room!r} in {home}. Check the id and MOOTHALL_HOME.")
    if len(found) > 1:
        raise Conflict(f"{len(found)} rooms have ids that start with {room!r}. Give more of it.")
    return found[0]


def answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            return probe.connect_ex(str(path.resolve())) == 0
        except OSError:
            return False
