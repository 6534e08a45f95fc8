"""What each of the host's rooms is, found without reading whole logs."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from moothall.errors import MoothallError
from moothall.state.home import SOCKET_NAME, answers
from moothall_hostd.storage.room_folder import RoomFolder
from moothall_hostd.storage.verify import Snapshot

_ENDINGS = ("room.closed", "room.forked")


@dataclass
class Overview:
    """One room's line in `moothall rooms list`."""

    room: str
    state: Literal["open", "closed", "stopped", "damaged"] = "damaged"
    workspace: str = ""
    model: str = ""
    last_activity: str = ""
    """In UTC, as RFC 3339."""
    first_prompt: str = ""
    forked_from: str = ""
    problem: str = ""


def overviews(home: Path) -> list[Overview]:
    """The latest first."""
    rooms = home / "rooms"
    folders = sorted(rooms.iterdir()) if rooms.exists() else []
    found = [_overview(home, path) for path in folders if path.is_dir()]
    return sorted(found, key=lambda each: each.last_activity, reverse=True)


def _overview(home: Path, path: Path) -> Overview:
    overview = Overview(path.name)
    try:
        folder = RoomFolder.open(home, path.name)
        overview.workspace = str(folder.flags.workspace or "")
        overview.model = str(folder.flags.model or "")
        overview.forked_from = str(folder.forked_from)
        with closing(Snapshot(folder.log, path.name)) as log:
            events = (record.event for record in log.records())
            prompts = (x.prompt_queued.text for x in events if x.HasField("prompt_queued"))
            overview.first_prompt = next(prompts, "")
            last = log.last_header()
    except MoothallError as error:
        overview.problem = error.message
        return overview
    if last:
        overview.last_activity = last.at.ToDatetime().isoformat(timespec="milliseconds") + "Z"
    if answers(path / SOCKET_NAME):
        overview.state = "open"
    else:
        overview.state = "closed" if last and last.event in _ENDINGS else "stopped"
    return overview
