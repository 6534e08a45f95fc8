import hashlib
import json
import sqlite3
from contextlib import closing

import pytest

from moothall.errors import Conflict, Internal, Malformed
from moothall.sealed.identity import RoomIdentity
from moothall.v1.log_pb2 import RecordHeader
from moothall_hostd.storage.log import Log
from moothall_hostd.storage.verify import verify
from support.models.scripted import call


@pytest.fixture
async def room(open_room, workspace):
    """A room in which a guest's edit was approved."""
    (workspace / "f").write_text("old")
    room = await open_room(model=[call("edit", path="f", old="old", new="new")])
    await (await room.admit()).prompt("renew it")
    await room.host.answer()
    await room.host.next("run.finished")
    return room


def copy_of(log, path, script=""):
    with closing(sqlite3.connect(log)) as source, closing(sqlite3.connect(path)) as copy:
        source.backup(copy)
        copy.executescript(script)
    return path


@pytest.mark.threat("B5")
async def test_the_log_shows_who_proposed_who_approved_and_what_changed(room, moothall):
    shown = await moothall("audit", "show", room.ready.room[:8].upper(), "--events")
    assert await shown.exit_status() == 0
    log = {line["event"]: line for line in map(json.loads, shown.out.splitlines())}

    assert log["prompt.queued"]["actor"] == log["member.joined"]["data"]["member_id"]
    assert "-old" in log["approval.requested"]["data"]["diff"]
    assert log["approval.decided"]["actor"] == "host"
    approval = log["approval.decided"]["data"]["approval_id"]
    assert log["tool.started"]["data"]["approval_id"] == approval
    before, after = (hashlib.sha256(text).hexdigest() for text in (b"old", b"new"))
    change = {"path": "f", "before": before, "after": after, "diff": ""}
    assert log["tool.finished"]["data"]["change"] == change


TAMPERING = [
    "UPDATE records SET body = CAST(replace(body, 'renew', 'RENEW') AS BLOB)",
    "UPDATE records SET header = CAST(replace(header, 'agent', 'AGENT') AS BLOB)",
    "UPDATE records SET salt = randomblob(16) WHERE seq = 3",
    "UPDATE records SET cause = NULL",
    "UPDATE records SET body = 'text' WHERE seq = 3",
    "DELETE FROM records WHERE seq = 1",
    "DELETE FROM records WHERE seq = 5",
    "DELETE FROM records WHERE seq = (SELECT max(seq) FROM records)",
    "DELETE FROM records",
    "DELETE FROM records WHERE seq = 5; UPDATE records SET seq = seq - 1 WHERE seq > 5",
    "UPDATE records SET seq = -seq WHERE seq IN (4, 5);"
    "UPDATE records SET seq = 9 + seq WHERE seq < 0",
    "INSERT INTO records SELECT seq + 1, header, salt, body, cause FROM records "
    "ORDER BY -seq LIMIT 1",
    "UPDATE head SET signature = randomblob(64)",
    "UPDATE head SET seq = -1",
    "DELETE FROM head",
    "DROP TABLE records",
]


@pytest.mark.threat("B5")
async def test_an_edited_dropped_or_reordered_record_fails_verification(room, tmp_path):
    name = room.ready.room
    assert (
        verify(copy_of(room.folder.log, tmp_path / "whole"), name).seq == room.host.stored()[-1].seq
    )
    for number, script in enumerate(TAMPERING):
        with pytest.raises(Malformed, match="not whole"):
            verify(copy_of(room.folder.log, tmp_path / str(number), script), name)


@pytest.mark.threat("B5")
async def test_a_log_rewritten_under_another_key_fails_verification(room, tmp_path):
    forger = RoomIdentity()
    forger.room = room.ready.room
    Log.create(tmp_path / "forged", forger)
    with closing(Log(tmp_path / "forged", forger)) as forged:
        forged.append(room.host.stored()[:3])
    with pytest.raises(Malformed, match="not signed by this room's key"):
        verify(tmp_path / "forged", room.ready.room)


@pytest.mark.threat("B5")
async def test_a_head_seen_earlier_catches_an_older_copy(room, moothall, tmp_path):
    async def audit(*flags):
        program = await moothall("audit", "verify", room.ready.room, *flags)
        return await program.exit_status(), program.out.rpartition(" ")[2].strip() or program.err

    older = copy_of(room.folder.log, tmp_path / "older")
    _, early = await audit()
    await room.host.call("room.close")
    await room.task
    status, late = await audit("--head", early)
    assert status == 0

    copy_of(older, room.folder.log)
    assert await audit() == (0, early)
    status, complaint = await audit("--head", late)
    assert (status, "cut short" in complaint) == (1, True)


async def test_a_room_does_not_open_on_a_damaged_log_or_a_later_format(room):
    await room.host.call("room.close")
    await room.task
    with closing(sqlite3.connect(room.folder.log)) as db:
        db.executescript(TAMPERING[0])
        with pytest.raises(Malformed, match="was altered"):
            await room.start()
        db.executescript("PRAGMA user_version = 99")
        with pytest.raises(Conflict, match="Upgrade"):
            await room.start()


async def test_a_write_by_another_program_stops_the_room_before_the_next_answer(room):
    with closing(sqlite3.connect(room.folder.log)) as db:
        db.executescript("CREATE TABLE notes (text)")
    with pytest.raises(Malformed, match="changed by another program"):
        await room.host.call("chat.post", text="lost")
    with pytest.raises(Malformed, match=f"moothall audit verify {room.ready.room}"):
        await room.task
    assert not room.host.seen("chat.posted")
    assert verify(room.folder.log, room.ready.room).seq == room.host.stored()[-1].seq


async def test_the_rooms_secrets_are_for_its_owner_alone(room, home):
    folder = room.folder.path
    for path in (home, folder, folder / "token", folder / "room.json", room.folder.log):
        assert path.stat().st_mode & 0o077 == 0, path


@pytest.mark.threat("B5")
async def test_a_record_altered_along_with_its_header_breaks_the_chain(room, tmp_path):
    forged = copy_of(room.folder.log, tmp_path / "forged", TAMPERING[0])
    with closing(sqlite3.connect(forged)) as db, db:
        altered = "SELECT header, salt, body FROM records WHERE instr(body, CAST('RENEW' AS BLOB))"
        ((encoded, salt, body),) = db.execute(altered)
        header = RecordHeader.FromString(encoded)
        header.body_hash = hashlib.sha256(salt + body).digest()
        change = (header.SerializeToString(), header.seq)
        db.execute("UPDATE records SET header = ? WHERE seq = ?", change)
    with pytest.raises(Malformed, match=f"record {header.seq + 1} was altered"):
        verify(forged, room.ready.room)


async def test_a_change_of_model_that_cannot_be_saved_says_so_and_can_be_made_again(room):
    choice = {"model": "openai:other", "base_url": room.model.base_url("openai")}
    (saved := room.folder.path / "room.json").unlink()
    saved.mkdir()
    with pytest.raises(Internal, match="has changed, but that cannot be saved"):
        await room.host.call("model.set", **choice)
    saved.rmdir()
    await room.host.call("model.set", **choice)
    assert json.loads(saved.read_text())["settings"] == choice
