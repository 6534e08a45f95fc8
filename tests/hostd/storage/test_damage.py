"""A log's files are cut, torn, flipped, edited or lost: at rest, after a crash, and in use."""

import os
import random
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from moothall.errors import Conflict, Malformed
from moothall.v1.events_pb2 import Event
from moothall_hostd.storage.log import Log
from moothall_hostd.storage.room_folder import RoomFolder
from moothall_hostd.storage.salvage import WholePart
from moothall_hostd.storage.verify import verify
from support.clients.hosts import finished, hosting, json_lines, using
from support.clients.programs import MOOTHALL
from support.manual import follow, steps

PAGE = 4096
LINES = [f"line {number:02} " + "x" * 600 for number in range(20)]


def said(lines):
    return [line["data"]["text"] for line in lines if line.get("event") == "chat.posted"]


def log_files(folder):
    """SQLite's `-shm` is an index in shared memory, which each reader builds anew."""
    found = (folder / name for name in ("log.sqlite", "log.sqlite-wal"))
    return {each.name: data for each in found if each.exists() and (data := each.read_bytes())}


def overwrite(path, place, data):
    with path.open("r+b") as file:
        file.seek(place)
        file.write(data)


def flip(path, place):
    overwrite(path, place, bytes([path.read_bytes()[place] ^ 1]))


def place_of(path, line):
    return path.read_bytes().index(LINES[line][:8].encode())


def edit(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.fixture
async def host(moothall, start_model, home):
    host = await hosting(moothall, *using(await start_model()))
    for line in LINES:
        assert "output" in await host.call("chat.post", text=line)
    host.folder = home / "rooms" / host.room
    return host


async def salvaged(moothall, room):
    fork = await finished(moothall, "rooms", "fork", room, "--salvage")
    assert "Salvaged records 1 to" in fork.err
    return fork.out.strip()


async def test_a_flipped_bit_keeps_the_room_shut_and_what_precedes_it_carries_on(
    host, moothall, tmp_path
):
    assert await host.quit() == 0
    log = host.folder / "log.sqlite"
    flip(log, place_of(log, 12) + 50)
    before = log_files(host.folder)

    refused = await finished(moothall, "hostd", "--resume", host.room, status=1)
    assert "record 14 was altered" in refused.err
    assert f"moothall rooms fork {host.room} --salvage" in refused.err
    assert refused.out == ""

    export = tmp_path / "part.json"
    await finished(moothall, "audit", "export", host.room, "--salvage", "--output", export)
    shown = await json_lines(moothall, "audit", "show", export, "--room", host.room, "--events")
    assert said(shown) == LINES[:12]
    transcript = (await finished(moothall, "rooms", "export", host.room, "--salvage")).out
    assert [line for line in LINES if line[:7] in transcript] == LINES[:12]

    fork = await hosting(moothall, "--resume", await salvaged(moothall, host.room))
    await fork.call("chat.post", text="on we go")
    await fork.json_line(lambda line: said([line]) == ["on we go"])
    assert said(fork.lines) == [*LINES[:12], "on we go"]
    assert log_files(host.folder) == before


async def test_a_write_ahead_log_cut_after_a_crash_does_not_pass_for_a_shorter_history(
    host, moothall
):
    ready = next(line["data"] for line in host.lines if line.get("event") == "room.ready")
    os.kill(ready["pid"], signal.SIGKILL)
    await host.exit_status()
    wal = host.folder / "log.sqlite-wal"
    os.truncate(wal, place_of(wal, 12))
    (host.folder / "room.json").write_text("")
    before = log_files(host.folder)

    refused = await finished(moothall, "audit", "verify", host.room, status=1)
    assert "it ends at record 13, though 21 were stored" in refused.err
    fork = await salvaged(moothall, host.room)
    assert said(await json_lines(moothall, "audit", "show", fork, "--events")) == LINES[:12]
    assert log_files(host.folder) == before


async def test_a_log_that_loses_its_latest_writes_while_in_use_stops_and_keeps_them(host, moothall):
    (host.folder / "log.sqlite-wal").unlink()
    assert (await host.call("chat.post", text="lost"))["error"]["reason"] == "damaged_log"
    assert await host.exit_status() == 1
    assert said(await json_lines(moothall, "audit", "show", host.room, "--events")) == LINES


def test_the_manual_restores_a_room_over_what_a_crash_and_damage_left(home, tmp_path):
    folder, (back_up, restore) = RoomFolder.create(home), steps("operate/backup.md", "A room")
    path = f"{Path(MOOTHALL).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"ROOM": folder.identity.room, "PATH": path}
    with closing(Log(folder.log, folder.identity)) as log:
        log.append([Event(chat_posted={"text": "copied"})])
        copied = log.head
    follow(back_up, tmp_path, environment)
    with closing(Log(folder.log, folder.identity)) as log:
        log.append([Event(chat_posted={"text": "since"})])
        os.truncate(folder.log, 0)
    follow(restore, tmp_path, environment)
    assert verify(folder.log, folder.identity.room) == copied


def test_a_record_that_rots_under_an_open_log_is_never_served(home):
    folder, told = RoomFolder.create(home), []
    with closing(Log(folder.log, folder.identity)) as log:
        log.append([Event(chat_posted={"text": line}) for line in LINES], b"a retry")
    with closing(Log(folder.log, folder.identity)) as log:
        log.on_damage(told.append)
        # Another connection's commit makes the log read its pages from the disk again.
        edit(folder.log, "UPDATE records SET body = CAST(replace(body, 'e 12', 'e 99') AS BLOB)")
        served = []
        with pytest.raises(Malformed, match="damaged at record 13"):
            served.extend(event.chat_posted.text for event in log.after(0))
        assert served == LINES[:12]
        with pytest.raises(Malformed, match="is damaged"):
            log.caused_by(b"a retry")
    assert len(told) == 2


@pytest.mark.parametrize("harm", [Path.unlink, lambda log: os.truncate(log, PAGE)])
def test_nothing_is_acknowledged_into_a_file_that_was_deleted_or_cut(home, harm):
    folder = RoomFolder.create(home)
    with closing(Log(folder.log, folder.identity)) as log:
        log.append([Event(chat_posted={"text": "kept"})])
        harm(folder.log)
        with pytest.raises(Malformed, match="deleted, replaced or changed"):
            log.append([Event(chat_posted={"text": "lost"})])


@pytest.fixture(params=["log.sqlite", "log.sqlite-wal"])
def harmed(request, home, tmp_path):
    """Gives a fresh copy of a closed room's log, or a crashed one's, and the file to harm."""
    folder, kept, copy = RoomFolder.create(home), tmp_path / "kept", tmp_path / "copy"
    with closing(Log(folder.log, folder.identity)) as log:
        for line in LINES:
            log.append([Event(chat_posted={"text": line})], line.encode())
        shutil.copytree(folder.path, kept, ignore=shutil.ignore_patterns("*-shm"))

    def fresh():
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(kept if request.param.endswith("wal") else folder.path, copy)
        return copy / request.param

    fresh.room = folder.identity.room
    return fresh


def what_opens(file, room):
    """The whole history, or else a refusal and a true beginning. No file changes."""
    log, before, texts = file.with_name("log.sqlite"), log_files(file.parent), []
    try:
        verify(log, room, each=lambda event: texts.append(event.chat_posted.text))
        assert texts == LINES
    except Conflict:
        # The bit was in the format's number.
        return 0
    except Malformed:
        try:
            texts = [each.event.chat_posted.text for each in WholePart(log, room).records()]
        except Malformed:
            texts = []
    assert texts == LINES[: len(texts)]
    assert log_files(file.parent) == before
    return len(texts)


HARMS = {
    "flipped": flip,
    "cut": os.truncate,
    "torn": lambda file, place: overwrite(file, place - place % 512, bytes(512)),
}


@pytest.mark.parametrize("how", HARMS)
def test_harm_anywhere_gives_the_whole_history_or_a_refusal_and_a_true_beginning(harmed, how):
    size = harmed().stat().st_size
    places = random.Random(how).sample(range(size), int(os.environ.get("HARMS", "25")))
    kept = set()
    for place in places:
        HARMS[how](file := harmed(), place)
        kept.add(what_opens(file, harmed.room))
    assert kept - {0, len(LINES)}, "some harm should leave a part"


def test_a_commit_torn_by_a_crash_is_dropped_without_complaint(home, tmp_path):
    folder, crashed = RoomFolder.create(home), tmp_path / "crashed"
    with closing(Log(folder.log, folder.identity)) as log:
        log.append([Event(chat_posted={"text": "acknowledged"})])
        shutil.copytree(folder.path, crashed, ignore=shutil.ignore_patterns("*-shm"))
        log.append([Event(chat_posted={"text": "under way"})])
        (crashed / "log.sqlite-wal").write_bytes(log_files(folder.path)["log.sqlite-wal"][:-100])
    assert verify(crashed / "log.sqlite", folder.identity.room).seq == 1
