"""`moothall rooms export`, and `moothall audit verify` on what it writes."""

import asyncio
import json
import os
import resource
import sqlite3
import subprocess
import sys
from base64 import b64decode, b64encode
from contextlib import closing

import pytest
from markdown_it import MarkdownIt

from moothall.errors import Conflict, Malformed
from moothall.v1 import events_pb2 as ev
from moothall_hostd.storage.export import verify_export
from moothall_hostd.storage.log import Log
from moothall_hostd.storage.room_folder import RoomFolder
from support.clients.hosts import finished
from support.clients.programs import MOOTHALL
from support.models.scripted import Failure, call

HOSTILE = (
    "evil\n# evil\nevil\n===\n```\n# evil\n~~~\n" + "`" * 300 + "\n\n![evil](x.png) [evil](y)\r"
    "# evil\r\n<img src=evil>\n<!-- evil\n\t- evil\n> evil\n\n[evil]: z\n\x1b[2J\u2028# evil"
)
HOSTILE_LINE = "evil` <img src=x> ![a](b) *c* ``"


@pytest.fixture
async def room(open_room, workspace):
    """A guest's edit was allowed and their command refused, and there was chat."""
    (workspace / "f").write_text("old\n")
    edit, remove = call("edit", path="f", old="old", new="new"), call("bash", command="rm f")
    room = await open_room(model=[call("read", path="f"), edit, remove, "It is renewed."])
    room.guest = await room.admit()
    await room.guest.call("chat.post", text="good morning")
    await room.guest.call("chat.post", text="between ourselves", to="host")
    await room.guest.prompt("renew it")
    await room.host.answer()
    await room.host.answer("CHOICE_REJECT", reason="keep the file")
    await room.host.next("run.finished")
    return room


async def export(moothall, room, *flags, **options):
    return await finished(moothall, "rooms", "export", room.ready.room, *flags, **options)


async def test_the_transcript_tells_who_asked_what_was_done_and_who_answered(moothall, room):
    text = (await export(moothall, room)).out

    rest = text
    for part in (
        f"# Room {room.ready.room}\n",
        "`[m1] gus` joined",
        "**Chat** from `[m1] gus`",
        "\n    good morning\n",
        "## Prompt `r1` from `[m1] gus`",
        "\n    renew it\n",
        "**Tool call** `read`",
        "**Card** `a1`, tainted: `edit` on `f`",
        "\n    -old\n    +new\n",
        "Card `a1` was allowed by `[host] hana`.",
        "\n    rm f\n",
        "Card `a2` was refused by `[host] hana`.\n\n    keep the file\n",
        "It did not run:",
        "**The agent:**\n\n    It is renewed.\n",
    ):
        _, found, rest = rest.partition(part)
        assert found, f"{part!r} is missing or out of order in:\n{text}"
    assert "ourselves" not in text
    whole = (await export(moothall, room, "--include-private")).out
    assert ("privately to `[host] hana`" in whole, "between ourselves" in whole) == (True, True)


async def test_the_transcript_has_prompts_that_failed_never_ran_or_still_wait(moothall, open_room):
    denied = call("bash", command="git push")
    room = await open_room(model=[denied, Failure(400)], prompts="review", deny=["git push *"])
    guest = await room.admit()
    passed, refused, _ = [await guest.prompt(text) for text in ("one", "two", "three")]
    await room.host.call("prompt.decide", run_id=refused, allow=False)
    await room.host.call("prompt.decide", run_id=passed, allow=True)
    await room.host.next("run.finished", run_id=passed)

    text = (await export(moothall, room)).out

    assert "never ran:\n\n    two\n\n`r2` was not passed by `[host] hana`." in text
    assert "    one\n\nIt was held, and passed by `[host] hana`." in text
    assert ("git push" in text, "It did not run:" in text, "`r1` failed." in text) == (True,) * 3
    assert "    three\n\nIt has not started." in text


async def test_nobodys_text_acts_as_markdown_or_html(moothall, open_room, workspace):
    (workspace / "f").write_text(HOSTILE)
    calls = [
        call("read", path="f"),
        call("write", path=HOSTILE_LINE, content=HOSTILE),
        call("bash", command=HOSTILE),
    ]
    room = await open_room(model=[[HOSTILE, *calls[:2]], calls[2], Failure(400, HOSTILE)])
    guest = await room.admit(HOSTILE_LINE)
    await guest.call("chat.post", text=HOSTILE)
    await guest.prompt(HOSTILE)
    for _ in range(2):
        await room.host.answer("CHOICE_REJECT", reason=HOSTILE[:200])
    await room.host.next("run.finished")

    text = (await export(moothall, room)).out

    blocks = MarkdownIt("commonmark").enable("table").parse(text)
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    holding = [x.type for x in tokens if "evil" in x.content and x.type != "inline"]
    assert (set(holding), holding.count("code_block")) == ({"code_block", "code_inline"}, 11)
    assert [x.tag for x in tokens if x.type == "heading_open"] == ["h1", "h2"]
    assert not {x.type for x in tokens} & {"html_block", "html_inline", "image", "link_open"}
    assert text.replace("\n", "").replace("\t", "").isprintable()


async def test_json_withholds_private_bodies_and_verifies_with_no_room_at_hand(
    moothall, room, tmp_path
):
    path, elsewhere = tmp_path / "room.json", {"MOOTHALL_HOME": str(tmp_path / "auditor")}
    await export(moothall, room, "--output", path)
    head = (await finished(moothall, "audit", "verify", room.ready.room)).out.split()[-1]

    document = json.loads(path.read_text())
    assert (document["format_version"], document["log"]["room"]) == (5, room.ready.room)
    public, private = (x for x in document["records"] if x["event"] == "chat.posted")
    assert public["data"]["text"] == "good morning"
    assert private.keys() == {"event", "seq", "at", "actor", "withheld", "header"}
    assert path.stat().st_mode & 0o077 == 0
    verdict = await finished(moothall, "audit", "verify", path, "--head", head, env=elsewhere)
    assert "withheld: 1 chat.posted, 1 join.decided, 1 join.requested\n" in verdict.out
    assert verdict.out.endswith(f"Room: {room.ready.room}\nHead: {head}\n")

    path.write_text((await export(moothall, room, "--format", "json", "--include-private")).out)
    assert "between ourselves" in path.read_text()
    assert "withheld: none" in (await finished(moothall, "audit", "verify", path)).out

    await room.host.call("chat.post", text="later")
    later = (await finished(moothall, "audit", "verify", room.ready.room)).out.split()[-1]
    stale = await finished(moothall, "audit", "verify", path, "--head", later, status=1)
    assert "cut short" in stale.err
    path.write_text(path.read_text().replace("renew it", "wreck it"))
    edited = await finished(moothall, "audit", "verify", path, status=1)
    assert "does not say what was signed" in edited.err


async def test_any_edit_to_an_export_is_caught(moothall, room, tmp_path):
    text, path = (await export(moothall, room, "--format", "json")).out, tmp_path / "edited.json"

    def edited(change):
        document = json.loads(text)
        change(document, {record["event"]: record for record in document["records"]})
        return json.dumps(document)

    def reword(_, by_name):
        record = by_name["prompt.queued"]
        record["data"]["text"] = "wreck it"
        record["body"] = b64encode(b64decode(record["body"]).replace(b"renew", b"wreck")).decode()

    changes = [
        reword,
        lambda _, x: x["approval.decided"].update(actor="m1"),
        lambda _, x: x["approval.decided"]["data"].pop("reason"),
        lambda _, x: x["approval.requested"]["data"].update(tainted=False),
        lambda _, x: x["approval.requested"]["data"]["choices"].pop(),
        lambda _, x: x["run.started"]["data"].update(note="planted"),
        lambda _, x: x["run.started"].update(at="2001-01-01T00:00:00Z"),
        lambda _, x: x["run.started"].pop("actor"),
        lambda _, x: x["run.started"].update(withheld=True),
        lambda _, x: x["join.requested"].update(data={"name": "planted"}),
        lambda _, x: x["join.requested"].update(event="chat.posted"),
        lambda _, x: x["join.requested"].update(header="/w=="),
        lambda document, x: document["records"].remove(x["join.requested"]),
        lambda document, _: document["records"].pop(),
        lambda document, _: document["records"].reverse(),
        lambda document, _: document["records"].append(None),
        lambda document, _: document.pop("records"),
        lambda document, _: document.update(note="planted"),
        lambda document, _: document["log"].update(room="a" * 26),
        lambda document, _: document["log"].update(seq=-1),
        lambda document, _: document["log"].update(signature=b64encode(bytes(64)).decode()),
    ]
    twice = text.replace('"text": "renew it"', '"text": "wreck it", "text": "renew it"')
    junk = ["", "[]", "{}", '{"a":' + "[" * 100_000, text[:-3], text[:999], text + text, twice]
    for content in (*map(edited, changes), *junk):
        path.write_text(content)
        with pytest.raises(Malformed):
            verify_export(path)
    path.write_text(edited(lambda document, _: document.update(format_version=6)))
    with pytest.raises(Conflict, match="Upgrade"):
        verify_export(path)


async def test_an_export_verifies_when_laid_out_anew_or_older_than_a_field(
    moothall, room, workspace
):
    document = json.loads((await export(moothall, room, "--format", "json")).out)
    for record in document["records"]:
        record.get("data", {}).pop("masked", None)
    text = json.dumps(document, indent=2, sort_keys=True).replace("\n", "\r\n")
    (workspace / "kept").write_text(f"\ufeff{text}")
    await finished(moothall, "audit", "verify", "kept")


async def test_a_file_is_not_verified_in_the_place_of_a_room(moothall, room, workspace):
    await export(moothall, room, "--format", "json", "--output", room.ready.room)
    verdict = await finished(moothall, "audit", "verify", room.ready.room)
    assert verdict.out.startswith("The log is verified")
    missing = await finished(moothall, "audit", "verify", "missing.json", status=1)
    assert "Check the path" in missing.err


async def test_an_export_that_fails_leaves_the_earlier_file(moothall, room, workspace):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    (workspace / "f").write_text("earlier")
    full = await export(moothall, room, "--output", "f", status=1, preexec_fn=small_files)
    assert "f cannot be written" in full.err
    for output in ("nowhere/f", ".", room.folder.path / "room.json"):
        assert "--output" in (await export(moothall, room, "--output", output, status=1)).err

    with closing(sqlite3.connect(room.folder.log)) as db, db:
        db.execute("UPDATE records SET body = CAST(replace(body, 'renewed', 'wrecked') AS BLOB)")
    for flags in ((), ("--output", "f")):
        damaged = await export(moothall, room, *flags, status=1)
        assert ("not whole" in damaged.err, damaged.out) == (True, "")
    assert [(x.name, x.read_text()) for x in workspace.iterdir()] == [("f", "earlier")]


async def test_a_pipe_is_written_to_and_not_replaced(moothall, room, workspace):
    os.mkfifo(pipe := workspace / "pipe")
    _, text = await asyncio.gather(
        export(moothall, room, "--output", pipe), asyncio.to_thread(pipe.read_text)
    )
    assert ("renew it" in text, pipe.is_fifo()) == (True, True)


def test_memory_does_not_grow_with_the_log(home, tmp_path):
    def peak(*arguments):
        # From a small parent, since a child's peak starts at that of the process that made it.
        measure = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        said = subprocess.check_output([sys.executable, "-c", measure, MOOTHALL, *arguments])
        return int(said.split()[-1])

    def peaks(records):
        folder = RoomFolder.create(home)
        chat = ev.ChatPosted(text=("word " * 15 + "\n") * 400)
        with closing(Log(folder.log, folder.identity)) as log:
            log.append([ev.Event(actor="host", chat_posted=chat) for _ in range(records)])
        files = [tmp_path / "out.md", tmp_path / "out.json"]
        written = [peak("rooms", "export", folder.path.name, "--output", x) for x in files]
        assert all(file.stat().st_size > records * 30_000 for file in files)
        return [*written, peak("audit", "verify", files[1])]

    assert all(large < small * 1.3 for small, large in zip(peaks(1), peaks(1500), strict=True))
