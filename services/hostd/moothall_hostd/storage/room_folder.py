"""A room's folder: its secret, its log, and what it was last started with."""

import fcntl
import json
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from moothall.errors import Conflict, Malformed
from moothall.sealed.identity import RoomIdentity
from moothall.state.home import find_room, private_folder, sync_folder, write_private
from moothall.v1.events_pb2 import Event
from moothall_hostd.storage.log import Log, writing
from moothall_hostd.storage.verify import verify

FORMAT = 2
"""From 2, the settings may say how guests reach the room over HTTPS."""
LOG_NAME = "log.sqlite"


class RoomFolder:
    def __init__(self, path: Path, identity: RoomIdentity, settings: dict[str, Any]) -> None:
        self.path = path
        self.identity = identity
        self.settings = settings
        """The defaults for `--resume`."""
        self.log = path / LOG_NAME

    @classmethod
    def create(cls, home: Path) -> "RoomFolder":
        with cls.building(home, {}) as folder:
            identity = folder.identity
        return cls(home / "rooms" / identity.room, identity, {})

    @classmethod
    @contextmanager
    def building(cls, home: Path, settings: dict[str, Any]) -> Iterator["RoomFolder"]:
        """A new room. It is made aside, so that a full disk or a crash never leaves half of one."""
        identity, rooms = RoomIdentity(), private_folder(home, "rooms")
        with tempfile.TemporaryDirectory(prefix="building-", dir=home) as aside, writing(rooms):
            folder = cls(private_folder(Path(aside), identity.room), identity, settings)
            Log.create(folder.log, identity)
            yield folder
            folder.save()
            folder.path.rename(rooms / identity.room)
        sync_folder(rooms)

    @classmethod
    def open(cls, home: Path, room: str) -> "RoomFolder":
        file = find_room(home, room) / "room.json"
        try:
            saved = json.loads(file.read_bytes())
            if saved["format"] > FORMAT:
                raise Conflict(f"{file} is from a later Moothall. Upgrade to open it.")
            identity = RoomIdentity(bytes.fromhex(saved["secret"]))
            if identity.room == file.parent.name:
                return cls(file.parent, identity, dict(saved["settings"]))
        except (OSError, ValueError, KeyError, TypeError):
            pass
        raise Malformed(
            f"{file} is missing or damaged. Restore it from a copy. Or carry on under a new key, "
            f"with `moothall rooms fork {file.parent.name} --salvage`."
        )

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

    def save(self) -> None:
        saved = {"format": FORMAT, "secret": self.identity.secret.hex(), "settings": self.settings}
        write_private(self.path / "room.json", json.dumps(saved, indent=2) + "\n")

    @contextmanager
    def locked(self) -> Iterator[None]:
        with (self.path / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(
                    f"The room is already open. Use `moothall attach {self.identity.room}`."
                ) from None
            yield
