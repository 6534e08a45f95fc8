"""`host`, `attach` and `join`: someone, or some program, sitting in a room."""

import asyncio
import getpass
import hashlib
import os
import secrets
import sys
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from moothall.client import Room, attach, join
from moothall.errors import Denied, Malformed
from moothall.home import moothall_home, private_folder, write_private
from moothall.link import Link
from moothall.tasks import forever, race
from moothall.v1.events_pb2 import Event, JoinWaiting
from moothall_terminal import stdin
from moothall_terminal.flags import RoomFlags
from moothall_terminal.json_mode import JsonMode
from moothall_terminal.line_mode import LineMode
from moothall_terminal.tether import tethered_hostd

_KEY_FORMAT = "moothall-guest-key-1"


class Mode(Protocol):
    def show(self, event: Event) -> None: ...

    async def obey(self, room: Room, line: bytes) -> bool:
        """Act on a line of input, and say whether to go on."""


def _mode(json: bool) -> Mode:
    return JsonMode() if json else LineMode()


async def sit(room: Room, mode: Mode) -> None:
    """Until the input ends or the room closes. With no input at all, it only watches."""
    busy, greeted = asyncio.Lock(), asyncio.Event()

    async def listen() -> None:
        try:
            async with aclosing(room.events()) as events:
                async for event in events:
                    mode.show(event)
                    if event.HasField("room_joined"):
                        greeted.set()
        except Denied as error:
            if error.reason != "no_seat":
                raise
        # The call that closed the room, or left it, still gets its reply.
        await busy.acquire()

    async def speak() -> None:
        await (forever() if stdin.is_absent() else greeted.wait())
        async with aclosing(stdin.lines()) as lines:
            async for line in lines:
                async with busy:
                    if not await mode.obey(room, line):
                        return

    await race(listen(), speak())


async def host(flags: RoomFlags, json: bool) -> None:
    room_id, attended = "", not json and os.isatty(0) and os.isatty(2)
    try:
        async with tethered_hostd(flags, may_ask=attended) as room_id:
            await attach_to(room_id, json)
    finally:
        if room_id and not json:
            print(f"\nTo reopen the room: moothall host --resume {room_id}", file=sys.stderr)


async def attach_to(room_id: str | None, json: bool) -> None:
    async with attach(room_id) as room:
        await sit(room, _mode(json))


async def guest(pasted: str, name: str | None, serve: Path | None, json: bool) -> None:
    link, mode = Link.parse(pasted), _mode(json)
    name = login_name() if name is None else name
    waiting = Event(join_waiting=JoinWaiting())
    key = _guest_key(link.room, name)
    enter = partial(join, link, name, key=key, on_waiting=lambda: mode.show(waiting))
    if serve is None:
        async with enter() as room:
            await sit(room, mode)
        return

    from moothall_terminal import bridge  # Loads the servers, which a plain join does without.

    serve = bridge.checked_socket(serve)
    # Once we have been put out, a watch must not knock in our name.
    return_to_seat = partial(join, link, name, key=key, knock=False)
    async with enter() as room, bridge.serving(serve, room, return_to_seat) as token:
        await race(sit(room, mode), token.keep_fresh())


def login_name() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "someone"


def _guest_key(room: str, name: str) -> bytes:
    """One key for each room and name, so that a guest can return and rooms cannot be linked."""
    stem = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
    path = private_folder(moothall_home(), "seats", room) / f"{stem}.key"
    if not path.exists():
        write_private(path, f"{_KEY_FORMAT} {secrets.token_hex(32)}\n")
    with suppress(ValueError):
        label, encoded = path.read_text(encoding="ascii").split()
        if label == _KEY_FORMAT and len(key := bytes.fromhex(encoded)) == 32:
            return key
    raise Malformed(f"{path} is damaged, or from a later Moothall. Delete it to knock anew.")
