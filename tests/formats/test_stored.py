"""Today's code opens what earlier code stored. Never edit a fixture to make one of these pass."""

import json
import re
import zlib
from dataclasses import replace

import pytest

from formats import readers
from formats.readers import IDENTITY, ROOM, STORED, WORKSPACE, differences, install
from moothall.team.device import Device
from moothall.team.membership import Membership
from moothall_hostd.storage import log
from moothall_hostd.storage.room_folder import RoomFolder
from moothall_terminal.cli import audit
from moothall_terminal.session.guest_key import guest_key
from support import ROOT
from support.rooms import OpenRoom, refusal
from support.servers.directory import Directory

FIXTURES = sorted(each.name for each in STORED.iterdir())


def of(*formats):
    return [each for each in FIXTURES if each.rpartition("-")[0] in formats]


@pytest.fixture
def clock():
    return readers.clock_of_then()


@pytest.mark.parametrize("fixture", of(*readers.READERS))
def test_a_fixture_opens_with_all_that_it_held(fixture, home):
    expected = json.loads((STORED / fixture / "expected.json").read_text())
    assert expected
    assert list(differences(expected, readers.read(fixture, home))) == []


def test_a_part_that_is_lost_changed_or_doubled_is_a_difference_and_a_new_key_is_none():
    kept = {"a": [{"b": 1}], "c": None}
    assert not list(differences(kept, {"a": [{"b": 1, "new": 2}], "c": None}))
    for now in ({"a": [{"b": 1}]}, *({"a": a, "c": None} for a in ([], [{"b": 2}], kept["a"] * 2))):
        assert len(list(differences(kept, now))) == 1


def test_each_format_has_a_fixture_of_its_version(monkeypatch):
    assert readers.without_fixture() == [], "see Compatibility in CONTRIBUTING.md"
    monkeypatch.setattr(log, "FORMAT", 1000)
    assert readers.without_fixture() == ["log-1000"]


def test_each_module_that_declares_a_format_is_known_to_the_readers():
    known = {getattr(each, "__file__", "") for each in vars(readers).values()}
    declaring = [
        str(path)
        for top in ("lib", "services", "clients/terminal")
        for path in (ROOT / top).rglob("*.py")
        if re.search(r"(?m)^(_?|AUDIT_)(FORMAT|VERSION) = ", path.read_text())
    ]
    assert declaring
    assert [path for path in declaring if path not in known] == []


def test_no_fixture_holds_a_path_of_the_machine_that_made_it():
    for file in filter(lambda each: each.is_file(), STORED.rglob("*")):
        content = file.read_bytes()
        if file.parent.parent.name == "objects" and file.parent.name != "pack":
            content = zlib.decompress(content)
        for top in (b"/tmp/", b"/home/", b"/root/", b"/Users/", b"/var/"):
            assert top not in content, file
            assert top.hex().upper().encode() not in content, file


@pytest.mark.parametrize("snapshots", of("snapshots"))
@pytest.mark.parametrize("fixture", [each for each in of("log") if each != "log-1"])
async def test_an_old_room_resumes_with_its_seats_rules_pass_and_undo(
    fixture, snapshots, stack, home, workspace, clock
):
    """`tests/terminal/cli/test_record.py` resumes the first format's, which had fewer of these."""
    install(home, "room-1", snapshots, "agent-tokens-1", fixture)
    journal = home / ROOM / "snapshots/r1.json"
    journal.write_text(journal.read_text().replace(WORKSPACE, str(workspace)))
    (workspace / "notes").write_text("new\n")
    room = OpenRoom(stack, home, workspace, clock)
    room.folder = RoomFolder.open(home, IDENTITY.room)
    host = (await room.open(provider="anthropic")).host.call

    described = await host("room.describe")
    seats = {each.name: each.role for each in described.members}
    assert seats.items() >= {"gus": "participant", "vi": "viewer"}.items()
    assert ("pest" in seats, described.tainted) == (False, True)
    assert "ls *" in [each.text for each in (await host("rule.list")).rules]
    (line,) = [each for each in (await host("budget.show")).lines if each.scope == "m1"]
    assert (line.spent.tokens, line.cap.tokens) == (36, 5000)

    gus = await room.knock("gus", key=guest_key(IDENTITY.room, "gus"), knock=False)
    assert gus.id == "m1"
    await gus.next("chat.posted", text="between ourselves")
    assert not (await (await room.holding((home / "pass").read_text())).call("task.list")).tasks

    await host("run.undo", run_id="r1")
    assert (workspace / "notes").read_text() == "old\n"
    await host("run.redo")
    assert (workspace / "notes").read_text() == "new\n"
    await room.host.run("again")
    assert "renew it" in json.dumps(room.model.requests[0])

    # Nothing reads audit records but the operator's own programs, which need their fields.
    await refusal(gus.call("run.undo"))
    shapes = [record.keys() for record in room.audit()]
    for old in of("audit"):
        for line in (STORED / old / ROOM / "audit.jsonl").read_text().splitlines():
            assert any(json.loads(line).keys() <= shape for shape in shapes), line


@pytest.mark.parametrize("fixture", of("copy"))
async def test_an_old_threads_proposal_can_be_applied(fixture, stack, home, workspace, clock):
    install(home, "room-3", "log-5", fixture)
    room = OpenRoom(stack, home, workspace, clock)
    room.folder = RoomFolder.open(home, IDENTITY.room)
    host = (await room.open(provider="anthropic")).host.call

    (thread,) = (await host("thread.list")).threads
    diff = await host("thread.diff", thread_id=thread.thread_id)
    assert [file.path for file in diff.files] == ["plans"]
    await host("proposal.decide", proposal_id=thread.proposal_id, verdict="VERDICT_APPLY")
    assert (workspace / "plans").read_text() == "soon\n"


@pytest.mark.parametrize("fixture", of("directory"))
async def test_an_old_directory_knows_its_accounts_and_devices(fixture, stack, home, clock):
    install(home, fixture)
    directory = await Directory(home / "directory", clock).start()
    stack.push_async_callback(directory.stop)
    assert (await directory.connect("hana"))["role"] == "admin"
    ada = Device(replace(Membership.load(home / "ada"), directory=directory.url), clock)
    assert [each.name for each in (await ada.roster()).members] == ["ada", "ben"]


@pytest.mark.parametrize("fixture", of("record"))
def test_the_record_of_an_old_export_says_all_that_it_said(fixture, capsys):
    audit.show(str(STORED / fixture / "export.json"), json=True)
    said = json.loads((STORED / fixture / "record.json").read_text())
    # A record is made anew from the export, and so is in today's version.
    said["format_version"] = audit.VERSION
    assert list(differences(said, json.loads(capsys.readouterr().out))) == []
