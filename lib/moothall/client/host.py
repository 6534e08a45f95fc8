"""The host's client: plain gRPC to hostd's Unix socket, with the token from its file."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import grpc

from moothall.client.cursor import Cursor
from moothall.client.room import CALL_SECONDS, ROOM, Room
from moothall.errors import Conflict, NotFound
from moothall.state.home import SOCKET_NAME, answers, find_room, moothall_home
from moothall.transport.grpc_errors import from_status
from moothall.transport.operations import Operation
from moothall.v1.events_pb2 import Event
from moothall.v1.room_pb2 import WatchRoomRequest, WatchRoomResponse

TOKEN_NAME = "token"
_RESUMABLE = ("too_slow", "too_fast", "token_expired", "token_revoked")


@asynccontextmanager
async def attach(room: str | None = None, *, home: Path | None = None) -> AsyncIterator["Host"]:
    """Enter a room that runs on this machine as its host. The default is the only one."""
    folder = _running_room(home or moothall_home(), room)
    target = f"unix:{quote(str((folder / SOCKET_NAME).resolve()))}"
    # With a shared pool, a new client would wait out the backoff of one that saw hostd stop.
    options = [("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)]
    async with grpc.aio.insecure_channel(target, options) as channel:
        yield Host(folder, channel)


def _running_room(home: Path, room: str | None) -> Path:
    folders = [find_room(home, room)] if room else home.glob("rooms/*")
    running = [folder for folder in folders if answers(folder / SOCKET_NAME)]
    if not running:
        raise NotFound(
            f"That room is not running. Start it with `moothall host --resume {room}`."
            if room
            else "No room is running. Start one with `moothall hostd`, or check MOOTHALL_HOME."
        )
    if len(running) > 1:
        raise Conflict(
            f"Name one of the running rooms: {', '.join(each.name for each in running)}."
        )
    return running[0]


class Host(Room):
    """A room as its host reaches it, through hostd's Unix socket."""

    def __init__(self, folder: Path, channel: grpc.aio.Channel) -> None:
        self._token_file = folder / TOKEN_NAME
        self._channel = channel

    async def events(
        self, after_seq: int = 0, *, all_threads: bool = False
    ) -> AsyncGenerator[Event, None]:
        cursor, told = Cursor(after_seq, all_threads), dict[str | None, Event]()
        while True:
            request = WatchRoomRequest(after_seq=cursor.confirmed, all_threads=all_threads)
            watch: Any = self._channel.unary_stream(ROOM["room.watch"].path)
            call = watch(request.SerializeToString(), metadata=[self._authorization()])
            try:
                async for message in call:
                    for event in cursor.admit(WatchRoomResponse.FromString(message).events):
                        kind = event.WhichOneof("body")
                        # Each watch opens with these two. Pass them on only when they change.
                        if kind in ("room_ready", "room_joined"):
                            if told.get(kind) == event:
                                continue
                            told[kind] = event
                        yield event
                    cursor.confirm()
            except grpc.aio.AioRpcError as failure:
                error = from_status(failure, self._gone())
                if error.reason == "closed":
                    return
                if error.reason not in _RESUMABLE:
                    raise error from None
            finally:
                call.cancel()
            await asyncio.sleep(0.1)

    async def _send(self, operation: Operation, request: bytes, retry_id: str) -> bytes:
        method: Any = self._channel.unary_unary(operation.path)
        seconds = max(CALL_SECONDS, operation.timeout_seconds + 1)
        while True:
            sent = self._authorization()
            try:
                response: bytes = await method(
                    request, metadata=[sent, ("idempotency-key", retry_id)], timeout=seconds
                )
                return response
            except grpc.aio.AioRpcError as failure:
                error = from_status(failure, self._gone())
                # The token was out of date, and hostd has written a new one since it was read.
                if error.type != "unauthenticated" or self._authorization() == sent:
                    raise error from None

    def _gone(self) -> NotFound:
        resume = f"moothall host --resume {self._token_file.parent.name}"
        return NotFound(f"hostd has stopped. Bring it back with `{resume}`.", reason="unreachable")

    def _authorization(self) -> tuple[str, str]:
        try:
            return "authorization", f"Bearer {self._token_file.read_text(encoding='ascii')}"
        except OSError:
            raise self._gone() from None
