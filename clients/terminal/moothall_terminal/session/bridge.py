"""`join --serve`: the room as plain gRPC on a local socket, for guests in other languages."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

from google.protobuf.message import Message

from moothall.checkpoint.caller import Caller
from moothall.checkpoint.rate_limits import Rates
from moothall.checkpoint.steps import Checkpoint
from moothall.checkpoint.tokens import Tokens
from moothall.client import Room
from moothall.client.room import ROOM
from moothall.clock import SYSTEM_CLOCK
from moothall.errors import Conflict, Invalid
from moothall.server.serving import MAX_SOCKET_PATH_BYTES, new_registry, serve_grpc
from moothall.state.home import answers
from moothall.state.token_file import TokenFile
from moothall.transport.operations import Operation
from moothall.v1.room_pb2 import WatchRoomRequest, WatchRoomResponse

_GUEST = "guest"
# The seat is this process's to keep, and the token that it holds is of no use outside it.
# A briefing is asked for with a proof that fits one sealed connection, which a caller here lacks.
_OURS = ("join.knock", "room.follow", "seat.resume", "briefing.request", "task.watch")

Enter = Callable[[], AbstractAsyncContextManager[Room]]


def checked_socket(socket: Path) -> Path:
    """Before the knock, so that a bad path does not waste the host's answer."""
    if len(bytes(socket.absolute())) > MAX_SOCKET_PATH_BYTES or not socket.parent.is_dir():
        raise Invalid(
            f"--serve needs a path of at most {MAX_SOCKET_PATH_BYTES} bytes in a real folder."
        )
    if socket.exists() and (not socket.is_socket() or answers(socket)):
        raise Conflict(f"{socket} is in use. Give --serve another path.")
    return socket.absolute()


def _handlers(room: Room, enter: Enter) -> SimpleNamespace:
    """The host's checkpoint decides what a guest may do. These only pass calls on to it."""

    async def watch(_: Caller, request: WatchRoomRequest) -> AsyncIterator[WatchRoomResponse]:
        # A connection follows the room for one reader, so each watch has its own.
        async with (
            enter() as own,
            aclosing(own.events(request.after_seq, all_threads=request.all_threads)) as events,
        ):
            async for event in events:
                yield WatchRoomResponse(events=[event])

    async def refuse_stream(caller: Caller, request: Message) -> AsyncIterator[Message]:
        yield await refuse(caller, request)

    async def refuse(_: Caller, __: Message) -> Message:
        raise Invalid("`moothall join` does that for you. Use room.watch for the events.")

    def passing_on(operation: Operation) -> Callable[[Caller, Message], Awaitable[Message]]:
        async def pass_on(caller: Caller, request: Message) -> Message:
            return await room.retriable(operation, request, caller.origin.retry_id)

        return pass_on

    handlers: dict[str, object] = {op.handler_name: passing_on(op) for op in ROOM.values()}
    for operation in map(ROOM.__getitem__, _OURS):
        handlers[operation.handler_name] = refuse if operation.shape == "unary" else refuse_stream
    return SimpleNamespace(**handlers | {ROOM["room.watch"].handler_name: watch})


@asynccontextmanager
async def serving(socket: Path, room: Room, enter: Enter) -> AsyncIterator[TokenFile]:
    checkpoint = Checkpoint(
        ROOM,
        {_GUEST: ROOM.keys()},
        tokens=Tokens(_GUEST, SYSTEM_CLOCK),
        # The host keeps the audit record of these calls.
        audit=lambda _: None,
        registry=new_registry(),
        clock=SYSTEM_CLOCK,
        rates=Rates(),
    )
    checkpoint.bind(_handlers(room, enter))
    path = socket.with_name(f"{socket.name}.token")
    token = TokenFile(path, _GUEST, checkpoint.tokens, SYSTEM_CLOCK)
    try:
        async with serve_grpc(checkpoint, None, unix=socket):
            yield token
    finally:
        path.unlink(missing_ok=True)
