"""A room's folder: its secret, its log, and what it was last started with."""

import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from moothall.errors import Conflict
from moothall.sealed.identity import RoomIdentity
from moothall.state.home import file_lock, find_room, private_folder, sync_folder
from moothall.state.versioned_file import VersionedFile
from moothall.v1.events_pb2 import Event
from moothall_hostd.flags import RoomFlags
from moothall_hostd.storage.log import Log, writing
from moothall_hostd.storage.verify import verify

FORMAT = 3
"""From 2, the settings may say how guests reach the room over HTTPS."""
LOG_NAME = "log.sqlite"


@dataclass
class RoomFolder:
    """A room's folder in the host's home, with what its room.json holds."""

    path: Path
    identity: RoomIdentity
    flags: RoomFlags = field(default_factory=RoomFlags)
    """Those of the last start, which are the defaults for `--resume`."""
    relay_port: int = 0
    """The port that the room's own relay had, so that its link stays the same."""
    forked_from: str = ""

    @property
    def log(self) -> Path:
        return self.path / LOG_NAME

    @classmethod
    def create(cls, home: Path) -> "RoomFolder":
        with cls.building(home, RoomFlags()) as folder:
            identity = folder.identity
        return cls(home / "rooms" / identity.room, identity)

    @classmethod
    @contextmanager
    def building(
        cls, home: Path, flags: RoomFlags, forked_from: str = ""
    ) -> Iterator["RoomFolder"]:
        """A new room. It is moved into place whole, so a full disk or a crash never leaves half."""
        identity, rooms = RoomIdentity(), private_folder(home, "rooms")
        with tempfile.TemporaryDirectory(prefix="building-", dir=home) as staging, writing(rooms):
            path = private_folder(Path(staging), identity.room)
            folder = cls(path, identity, flags, forked_from=forked_from)
            Log.create(folder.log, identity)
            yield folder
            folder.save()
            folder.path.rename(rooms / identity.room)
        sync_folder(rooms)

    @classmethod
    def open(cls, home: Path, room: str) -> "RoomFolder":
        path = find_room(home, room)

        def parse(saved: dict[str, Any]) -> "RoomFolder | None":
            identity, settings = RoomIdentity(bytes.fromhex(saved["secret"])), saved["settings"]
            port, source = settings.get("relay_port") or 0, settings.get("forked_from") or ""
            folder = cls(path, identity, RoomFlags.from_stored(settings), port, source)
            return folder if identity.room == path.name else None

        with suppress(OSError):
            if folder := _room_file(path).read(parse):
                return folder
        raise _room_file(path).damage()

    @classmethod
    def left_open(cls, home: Path) -> "RoomFolder | None":
        """The latest room, unless its host closed it: a restart must not revive that link."""
        files = sorted(home.glob("rooms/*/room.json"), key=lambda file: file.stat().st_mtime)
        for file in reversed(files):
            folder, last = cls.open(home, file.parent.name), deque([Event()], maxlen=1)
            verify(folder.log, folder.identity.room, each=last.append)
            # A fork that was never opened must not take the place of the room that was running.
            if not last[0].HasField("room_forked"):
                return None if last[0].HasField("room_closed") else folder
        return None

    def stored_settings(self) -> dict[str, Any]:
        own = {"relay_port": self.relay_port, "forked_from": self.forked_from}
        return self.flags.to_stored() | {name: value for name, value in own.items() if value}

    def save(self) -> None:
        saved = {"secret": self.identity.secret.hex(), "settings": self.stored_settings()}
        _room_file(self.path).write(saved)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(file_lock(self.path / "lock", wait=False))
            except BlockingIOError:
                raise Conflict(
                    f"The room is already open. Use `moothall attach {self.identity.room}`."
                ) from None
            yield


def _room_file(folder: Path) -> VersionedFile:
    damaged = (
        "is missing or damaged. Restore it from a copy. Or carry on under a new key, "
        f"with `moothall rooms fork {folder.name} --salvage`."
    )
    return VersionedFile(folder / "room.json", FORMAT, damaged)
