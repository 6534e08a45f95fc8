"""A file's time changes under a running room, with its content or without."""

import os

import pytest

from moothall_hostd.storage.verify import verify
from support.rooms import refusal


@pytest.mark.parametrize("name", ["log.sqlite", "log.sqlite-wal"])
async def test_a_room_goes_on_after_its_log_is_touched(open_room, name):
    room = await open_room()
    for number in (1, 2):
        os.utime(room.folder.path / name, (number, number))
        await room.host.call("chat.post", text=f"line {number}")
    os.utime(room.folder.path / name, (3, 3))
    room.daemon.stop(close=False)
    await room.task

    assert [each.name for each in room.folder.path.glob("log.*")] == ["log.sqlite"]
    events = []
    verify(room.folder.log, room.ready.room, each=events.append)
    assert [each.chat_posted.text for each in events[-2:]] == ["line 1", "line 2"]


async def test_a_change_that_keeps_the_size_still_stops_the_room(open_room):
    room = await open_room()
    await room.host.call("chat.post", text="I said yes")
    wal = room.folder.path / "log.sqlite-wal"
    with wal.open("r+b") as file:
        file.seek(file.read().rindex(b"I said yes"))
        file.write(b"I said no!")
    os.utime(wal, (1, 1))
    assert (await refusal(room.host.call("chat.post", text="more"))).reason == "damaged_log"
