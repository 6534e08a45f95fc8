"""The links that lead to a room, and which of them a code belongs to."""

import hmac
from dataclasses import dataclass

from moothall.link import Link, is_safe_for_browsers
from moothall.v1 import events_pb2 as ev
from moothall_hostd.api.relay.uplink import Uplink
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.room.types import HOST


@dataclass
class Links:
    """Makes the room's link and its one-time links, and tells which of them a code belongs to."""

    _room: LiveRoom
    _uplink: Uplink
    _process: ev.RoomReady
    """What `room.ready` says of this process."""

    @property
    def are_safe_for_browsers(self) -> bool:
        return is_safe_for_browsers(self._uplink.public_url)

    def link(self, invite_id: str = "", *, terminal_only: bool = False) -> str:
        """The room's own link, or that of a one-time invite."""
        link = Link(self._uplink.public_url, self._room.identity.room, self._code(invite_id))
        return link.for_terminal() if terminal_only else str(link)

    def invite_with(self, code: str) -> str | None:
        """The id of the open invite with this code. That of the room's own link is empty."""
        for invite_id in ("", *self._room.state.people.invites):
            if hmac.compare_digest(code.encode(), self._code(invite_id).encode()):
                return invite_id
        return None

    def ready(self) -> ev.Event:
        is_open = self._room.state.options.admission == "open"
        ready = ev.RoomReady(
            link=self.link(), room=self._room.identity.room, open_admission=is_open
        )
        ready.MergeFrom(self._process)
        return ev.Event(only_for=[HOST], room_ready=ready)

    def _code(self, invite_id: str) -> str:
        return self._room.identity.invite_code(invite_id or self._room.state.people.invite)
