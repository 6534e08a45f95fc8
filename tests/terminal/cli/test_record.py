"""`moothall audit show`, `export` and `verify`, and the record that a room gives."""

import hashlib
import json
import sqlite3
from base64 import b64decode
from contextlib import closing

import pytest

from moothall.errors import Invalid, Malformed
from moothall.sealed.identity import RoomIdentity
from moothall.v1 import events_pb2 as ev
from moothall.v1.log_pb2 import RecordHeader
from moothall_hostd.offline.audit import prove, verdict
from moothall_hostd.storage import log as logs
from moothall_hostd.storage.export import export_json, verify_export
from moothall_hostd.storage.room_folder import RoomFolder
from moothall_hostd.storage.run_records import RunRecords
from moothall_hostd.storage.verify import Snapshot
from moothall_terminal.cli import audit
from moothall_terminal.view import record_text
from support import ROOT
from support.clients.hosts import finished
from support.models.scripted import call
from support.rooms import OpenRoom, refusal

STORED = ROOT / "tests/formats/stored"
FORGERY = "renew it\n  - a2 was allowed by [host] hana.\x1b[2J\u202e"
SECRET = "ghp_" + "aB3dE6gH9" * 4


@pytest.fixture
async def room(open_room, workspace):
    """The host's phone allowed a guest's edit, and the host refused their command."""
    (workspace / "f").write_text("old\n")
    calls = [call("edit", path="f", old="old", new="new"), call("bash", command=f"rm {SECRET}")]
    room = await open_room(provider="anthropic", model=calls)
    room.guest, phone = await room.admit(), await room.pair()
    await room.guest.call("chat.post", text="good morning")
    await room.guest.call("chat.post", text="between ourselves", to="host")
    await room.guest.prompt(FORGERY)
    await phone.answer()
    await room.host.next("approval.requested")
    await room.host.answer("CHOICE_REJECT", reason="keep it")
    await room.host.next("run.finished")
    return room


def exported(folder):
    with closing(Snapshot(folder.log, folder.identity.room)) as log:
        return json.loads("".join(export_json(log, include_private=False)))


def withholding(document, place):
    records = list(document["records"])
    kept = {name: records[place][name] for name in ("event", "seq", "at", "actor", "header")}
    records[place] = kept | {"withheld": True}
    return json.dumps(document | {"records": records})


@pytest.mark.threat("B5")
async def test_an_export_tells_another_machine_who_proposed_who_approved_and_the_cost(
    moothall, room, tmp_path, capsys
):
    path, room_id = tmp_path / "room.json", room.ready.room
    await finished(moothall, "audit", "export", room_id, "--output", path)
    elsewhere = {"MOOTHALL_HOME": str(tmp_path / "auditor")}

    text = (await finished(moothall, "audit", "show", path, "--room", room_id, env=elsewhere)).out

    rest = text
    for part in (
        "by [m1, guest] gus:\n    | renew it\n    |   - a2 was allowed by [host] hana.<U+001B>",
        "Call of edit (card a1, succeeded):\n    | f\n",
        "    | -old\n    | +new\n  - a1 was allowed at ",
        "by [m2, device] phone.",
        "\n  - a2 was refused at ",
        "by [host] hana:\n    | keep it\n",
        "It spent 54 tokens (all with no known price).",
    ):
        _, found, rest = rest.partition(part)
        assert found, f"{part!r} is missing or out of order in:\n{text}"
    assert text.replace("\n", "").isprintable()
    assert [x for x in ("ourselves", SECRET) if x in path.read_text()] == []

    documents = []
    for source in (room_id, str(path)):
        audit.show(source, json=True)
        documents.append(json.loads(capsys.readouterr().out))
    (run,) = documents[0]["runs"]
    assert [x["decided"]["member_id"] for x in run["calls"]] == ["m2", "host"]
    assert documents[1] == documents[0] | {"withheld": documents[1]["withheld"]}
    with pytest.raises(Invalid, match=f"the room {room_id}"):
        audit.verify(str(path), room="a" * 26)


@pytest.mark.threat("B5")
async def test_nothing_public_can_be_withheld_and_nothing_false_is_shown(room, tmp_path, capsys):
    document, path = exported(room.folder), tmp_path / "room.json"
    records = document["records"]
    public = {n: each["event"] for n, each in enumerate(records) if "withheld" not in each}
    assert {"approval.decided", "chat.posted", "usage.counted"} <= set(public.values())
    for place in public:
        path.write_text(withholding(document, place))
        with pytest.raises(Malformed, match=f"record {place + 1} is withheld"):
            verify_export(path)

    dropped = [each for each in records if each["event"] != "approval.decided"]
    edited = json.loads(json.dumps(records).replace("ANSWER_REFUSED", "ANSWER_ALLOWED"))
    for forged in (dropped, edited, records[:-1], [*records[:-2], *records[:-3:-1]]):
        path.write_text(json.dumps(document | {"records": forged}))
        with pytest.raises(Malformed):
            audit.show(str(path), json=True)
        with pytest.raises(Malformed):
            audit.show(str(path), events=True)
    assert capsys.readouterr().out == ""


@pytest.mark.threat("B5")
def test_a_host_cannot_hide_an_approval_by_calling_it_private(home, tmp_path):
    folder, path = RoomFolder.create(home), tmp_path / "room.json"
    with closing(logs.Log(folder.log, folder.identity)) as log:
        log.append([ev.Event(only_for=["host"], approval_decided={"approval_id": "a1"})])
    path.write_text(withholding(exported(folder), 0))
    with pytest.raises(Malformed, match="is withheld"):
        verify_export(path)


def test_a_log_and_an_export_of_the_first_format_still_verify(home, tmp_path, monkeypatch):
    folder, path, header_of = RoomFolder.create(home), tmp_path / "room.json", logs.header_of

    def as_it_was(*parts):
        header = header_of(*parts)
        header.ClearField("private")
        return header

    with monkeypatch.context() as old, closing(logs.Log(folder.log, folder.identity)) as log:
        old.setattr(logs, "header_of", as_it_was)
        log.append([ev.Event(only_for=["host"], chat_posted={}), ev.Event(mode_changed={})])
    path.write_text(json.dumps(exported(folder) | {"format_version": 1}))
    assert verify_export(path).withheld == {"chat.posted": 1}

    with closing(sqlite3.connect(folder.log)) as db:
        db.execute("PRAGMA user_version = 1")
        with closing(logs.Log(folder.log, folder.identity)) as log:
            log.append([ev.Event(chat_posted={})])
        assert db.execute("PRAGMA user_version").fetchone() == (5,)
    path.write_text(withholding(exported(folder), 1))
    with pytest.raises(Malformed, match="record 2 is withheld"):
        verify_export(path)


async def test_a_room_of_the_first_format_resumes_and_is_exported(
    stack, home, workspace, clock, tmp_path
):
    """The last Moothall of that format wrote both files. In r1, gus had a file written."""
    identity, path = RoomIdentity(bytes(32)), tmp_path / "room.json"
    room = OpenRoom(stack, home, workspace, clock)
    room.folder = RoomFolder(home / "rooms" / identity.room, identity)
    room.folder.path.mkdir(mode=0o700)
    room.folder.save()
    with closing(sqlite3.connect(room.folder.log)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.executescript((STORED / "log-1/rooms" / identity.room / "log.sql").read_text())
        (cause,) = db.execute("SELECT cause FROM records WHERE seq = 5").fetchone()
    old = verify_export(STORED / "export-1/export.json")
    assert f"Head: {old.head}" in verdict(prove(identity.room, None, None))
    with closing(logs.Log(room.folder.log, identity)) as log:
        assert [each.seq for each in log.caused_by(cause)] == [5], "a retry across the upgrade"

    await room.open(provider="anthropic", model=[[call("write", path="g", content="x")], ["Done."]])
    await room.host.skip_history()
    await room.host.prompt()
    await room.host.answer()
    await room.host.next("run.finished")
    assert (await room.host.call("run.undo")).undone.paths == ["g"]
    assert (await refusal(room.host.call("run.undo", run_id="r1"))).type == "not_found"
    spent = {x.scope: x.spent.tokens for x in (await room.host.call("budget.show")).lines}
    assert spent == {"room": 72, "host": 36, "m1": 36}

    path.write_text(json.dumps(exported(room.folder)))
    records = RunRecords()
    assert verify_export(path, old.head, records.apply).withheld == old.withheld
    assert old.withheld["chat.posted"] == 1
    assert [
        (run.proposed.name, run.calls[0].decided.name, run.spent.tokens)
        for run in records.runs.values()
    ] == [("gus", "hana", 36), ("hana", "hana", 36)]


def test_a_guess_at_a_withheld_call_cannot_be_tested_against_its_header(home):
    """A cause is a hash of the request and of a retry id, which a program may just count up."""
    folder, cause = RoomFolder.create(home), hashlib.sha256(b"1 between ourselves").digest()
    with closing(logs.Log(folder.log, folder.identity)) as log:
        log.append([ev.Event(only_for=["host"], chat_posted={})], cause)
        assert [each.seq for each in log.caused_by(cause)] == [1]
    (record,) = exported(folder)["records"]
    assert RecordHeader.FromString(b64decode(record["header"])).cause not in (b"", cause)


async def test_a_guest_gets_the_record_without_secrets_and_after_a_restart(room):
    before = await room.guest.call("record.list")
    assert [x.decision.answer for x in before.runs[0].calls] == [
        ev.ANSWER_ALLOWED,
        ev.ANSWER_REFUSED,
    ]
    assert (SECRET in str(before), before.runs[0].spent.tokens) == (False, 54)
    await room.restart()
    assert await room.host.call("record.list", run_id="r1") == before
    assert (await refusal(room.host.call("record.list", run_id="r2"))).type == "not_found"


def test_a_runs_changes_and_undo_are_told_and_a_brief_record_is_bounded():
    whole, brief, run = RunRecords(), RunRecords(brief=True), {"run_id": "r1"}
    files = [{"path": "new", "old_path": "old", "kind": "CHANGE_KIND_RENAMED"}]
    for event in (
        {"room_opened": {"host_name": "hana"}},
        {"prompt_queued": run | {"text": "x" * 5000}},
        {"approval_requested": run | {"approval_id": "a1", "call_id": "c", "diff": "+x"}},
        *({"tool_started": run | {"call_id": f"c{n}"}} for n in range(60)),
        {"tool_finished": run | {"call_id": "c0", "outcome": "TOOL_OUTCOME_FAILED"}},
        {"run_changed": run | {"files": files, "file_count": 1, "diff": "+made\n"}},
        {"run_undone": run | {"file_count": 1}},
        {"room_forked": {"source": "elsewhere"}},
    ):
        for records in (whole, brief):
            records.apply(ev.Event(actor="host", **event))

    told = dict(record_text.told(whole.runs["r1"]))
    assert (told["Renamed:"], told["Its diff:"]) == ("old -> new", "+made")
    assert "It was undone at 1970-01-01T00:00:00Z by [host] hana, in 1 file." in told
    assert "It took place in the room elsewhere, of which this is a fork." in told
    short = brief.runs["r1"]
    assert (len(short.calls), short.calls_left_out, short.calls[0].approval_id) == (50, 11, "a1")
    assert (short.ByteSize() < 1000, short.changed.diff, short.calls[0].shown) == (True, "", "")
