"""What a client needs while someone is writing a prompt."""

import asyncio
import heapq
import math
import time
from contextlib import suppress
from itertools import islice

from moothall.checkpoint.caller import Caller
from moothall.errors import Denied
from moothall.v1 import events_pb2 as ev
from moothall.v1 import room_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.errors import ToolError
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.room.types import HOST
from moothall_hostd.tools.files.listing import files_under
from moothall_hostd.workspace.paths import Workspace

_TYPING_GAP_SECONDS = 2
_FRESH_SECONDS = 10
_LISTING_SECONDS = 2
_MAX_LISTED = 50_000
_MAX_FOUND = 20


class ComposingHandlers(Handlers):
    """The operations `presence.typing` and `file.find`."""

    def __init__(self, room: LiveRoom, workspace: Workspace) -> None:
        super().__init__(room)
        self._workspace = workspace
        self._typed_at: dict[str, float] = {}
        self._names: list[str] = []
        self._listed_at = -math.inf
        self._searching = asyncio.Lock()

    async def signal_typing(self, caller: Caller, request: rpc.SignalTypingRequest) -> None:
        now = self._now()
        self._typed_at = {
            k: at for k, at in self._typed_at.items() if now - at < _TYPING_GAP_SECONDS
        }
        if caller.id not in self._typed_at:
            self._typed_at[caller.id] = now
            self._room.tell([ev.Event(presence_typing=ev.PresenceTyping(member_id=caller.id))])

    async def find_files(
        self, caller: Caller, request: rpc.FindFilesRequest
    ) -> rpc.FindFilesResponse:
        # In other rooms a guest can get the list anyway, by a prompt that needs no card.
        if self._state.options.prompts == "review" and caller.id != HOST:
            raise Denied("In this room the host passes each prompt, so files are not listed.")
        async with self._searching:
            if (now := self._now()) - self._listed_at >= _FRESH_SECONDS:
                self._listed_at = now
                self._names = await asyncio.to_thread(self._list)
            return rpc.FindFilesResponse(paths=await asyncio.to_thread(self._best, request.query))

    def _list(self) -> list[str]:
        names: list[str] = []
        files = files_under(
            self._workspace, self._workspace.root, time.monotonic() + _LISTING_SECONDS
        )
        with suppress(TimeoutError, ToolError):
            names.extend(self._room.redactor.redact(name) for name, _ in islice(files, _MAX_LISTED))
        return names

    def _best(self, query: str) -> list[str]:
        wanted = query.casefold()

        def rank(name: str) -> tuple[bool, int, str]:
            folded = name.casefold()
            starts = folded.startswith(wanted) or folded.rpartition("/")[2].startswith(wanted)
            return not starts, len(name), name

        return heapq.nsmallest(_MAX_FOUND, (x for x in self._names if wanted in x.casefold()), rank)
