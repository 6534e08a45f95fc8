"""What `host`, `attach` and `join` do: connect to a room, and show it in a frontend."""

import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from moothall.cancellation import race
from moothall.cli.prompt import Reply
from moothall.client import Room, attach, join
from moothall.errors import NotFound
from moothall.link import Link
from moothall.state.environment import login_name
from moothall.transport.dial import UntrustedCertificate
from moothall.v1.events_pb2 import Event, JoinWaiting
from moothall_hostd.flags import RoomFlags
from moothall_terminal.session.display import Display
from moothall_terminal.session.guest_key import guest_key
from moothall_terminal.session.hostd_process import hostd_process
from moothall_terminal.ui.line_mode import JsonMode, LineMode


class Frontend(Protocol):
    """What shows a room and takes input for it: the full-screen app, or a `LineFrontend`."""

    def show(self, event: Event) -> None: ...

    async def ask(self, question: str, hidden: bool) -> Reply: ...

    async def attend(self, room: Room) -> None: ...


def wants_app(plain: bool) -> bool:
    can_draw = os.isatty(0) and os.isatty(1) and os.environ.get("TERM") != "dumb"
    # hostd's image leaves Textual out, and people attach inside it.
    return not plain and can_draw and find_spec("textual") is not None


async def _present(
    visit: Callable[[Frontend], Awaitable[None]],
    display: Display,
    *,
    owns_room: bool = False,
) -> None:
    if display.json or not wants_app(display.plain):
        await visit(JsonMode(all_threads=display.all_threads) if display.json else LineMode())
        return

    from moothall_terminal.ui.app.launch import run_app

    await run_app(visit, owns_room=owns_room)


async def host(flags: RoomFlags, display: Display) -> None:
    room_id = ""

    async def visit(frontend: Frontend) -> None:
        nonlocal room_id
        async with hostd_process(flags, ask=frontend.ask) as room_id, attach(room_id) as room:
            await frontend.attend(room)

    try:
        await _present(visit, display, owns_room=True)
    finally:
        if room_id and not display.json:
            print(f"\nTo reopen the room: moothall host --resume {room_id}", file=sys.stderr)


async def attach_to(room_id: str | None, display: Display) -> None:
    async with attach(room_id) as room:
        await _present(lambda frontend: frontend.attend(room), display)


async def guest(pasted: str, name: str | None, serve: Path | None, display: Display) -> None:
    link = Link.parse(pasted)
    name = login_name() if name is None else name
    entering = partial(join, link, name, key=guest_key(link.room, name))
    try:
        await visit_as_guest(entering, serve, display)
    except NotFound as error:
        if error.reason != "unreachable" or isinstance(error, UntrustedCertificate):
            raise
        # A room's own relay stops with it.
        advice = "If the host has closed the room, ask them to reopen it."
        raise NotFound(f"{error.message} {advice}", reason=error.reason) from None


async def visit_as_guest(
    entering: Callable[..., AbstractAsyncContextManager[Room]],
    serve: Path | None,
    display: Display,
) -> None:
    """`entering` is the SDK's `join` or `enter`, with all but `knock` and `on_waiting` given."""
    waiting = Event(join_waiting=JoinWaiting())

    async def visit(frontend: Frontend) -> None:
        enter = partial(entering, on_waiting=lambda: frontend.show(waiting))
        if serve is None:
            async with enter() as room:
                await frontend.attend(room)
            return

        # It loads the gRPC server, which a plain join does without.
        from moothall_terminal.session import bridge

        socket = bridge.checked_socket(serve)
        # Once we have been put out, a watch must not knock in our name.
        return_to_seat = partial(entering, knock=False)
        async with enter() as room, bridge.serving(socket, room, return_to_seat) as token:
            await race(frontend.attend(room), token.keep_fresh())

    await _present(visit, display)
