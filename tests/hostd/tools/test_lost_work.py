"""`write` and `edit` never replace what the model or the host has not seen."""

import hashlib

import pytest
from structlog.testing import capture_logs

from moothall.v1 import events_pb2 as ev
from moothall_hostd.runtime.tool_calls import MAX_ATTEMPTS
from moothall_hostd.tools.files import reading, writing
from moothall_hostd.tools.files.file_change import MAX_DIFF_CHARACTERS
from support.models.scripted import call

READ, WRITE = call("read", path="f"), call("write", path="f", content="new\n")
EDIT = call("edit", path="f", old="old", new="edited")
UNSEEN = "you have not seen all of"
TOKEN = "ghp_" + "Zq7Lm2Xv9Rt4" * 3


@pytest.fixture
def file(workspace):
    (workspace / "f").write_text("old\n")
    return workspace / "f"


@pytest.fixture
def save_at_the_last_moment(monkeypatch, file):
    """The host adds a line after every check, just before the file is replaced."""

    def arrange(times):
        replace_file, saves = writing.replace_file, iter(range(times))

        def save_and_replace(*arguments, **options):
            if (number := next(saves, None)) is not None:
                file.write_text(f"{file.read_text()}save {number}\n")
            replace_file(*arguments, **options)

        monkeypatch.setattr(writing, "replace_file", save_and_replace)

    return arrange


def last_result(room):
    return room.host.seen("tool.finished")[-1]


@pytest.mark.parametrize(("mode", "cards"), [("auto", 0), ("edits", 0), ("ask", 2)])
async def test_a_stale_edit_is_planned_again(open_room, file, save_at_the_last_moment, mode, cards):
    save_at_the_last_moment(1)
    room = await open_room(mode=mode, model=[EDIT])
    await room.host.prompt()
    shown = [await room.host.answer() for _ in range(cards)]
    await room.host.next("run.finished")

    assert file.read_text() == "edited\nsave 0\n"
    assert [" save 0" in card.diff for card in shown] == [False, True][:cards]
    used = [started.approval_id for started in room.host.seen("tool.started")]
    assert used == ([card.approval_id for card in shown] or ["", ""])
    assert [each.output for each in room.host.seen("tool.finished")] == ["Changed f."]


async def test_a_file_that_keeps_changing_is_left_alone(open_room, file, save_at_the_last_moment):
    save_at_the_last_moment(100)
    room = await open_room(mode="auto", model=[EDIT])
    await room.host.run()
    assert "f keeps changing" in last_result(room).output
    assert file.read_text().splitlines() == ["old", *(f"save {n}" for n in range(MAX_ATTEMPTS))]


async def test_a_save_while_a_write_waits_on_its_card_is_kept(open_room, file):
    room = await open_room(model=[READ, WRITE])
    await room.host.prompt()
    card = await room.host.next("approval.requested")
    file.write_text("old\nthe host's line\n")
    await room.host.call("approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE")
    assert UNSEEN in (await room.host.next("tool.finished", tool="write")).output
    assert file.read_text() == "old\nthe host's line\n"


async def test_a_line_added_since_the_read_must_be_read_before_a_write(open_room, file):
    room = await open_room(mode="auto", model=[READ, "", WRITE, "", READ, WRITE])
    await room.host.run()
    file.write_text("old\nthe host's line\n")
    await room.host.run()
    assert UNSEEN in last_result(room).output
    assert file.read_text() == "old\nthe host's line\n"

    await room.host.run()
    assert file.read_text() == "new\n"
    assert last_result(room).change.diff == (
        "--- a/f\n+++ b/f\n@@ -1,2 +1,1 @@\n-old\n-the host's line\n+new\n"
    )


def page(offset, limit=2000):
    return call("read", path="f", offset=offset, limit=limit)


LONG = "old\n" + "line\n" * 2500
OWN = call("write", path="f", content="its own\n")
HISTORIES = {
    "never read": ("old\n", [WRITE], False),
    "empty": ("", [WRITE], True),
    "read in the same turn": ("old\n", [[READ, WRITE]], False),
    "only searched": ("old\n", [call("grep", pattern="", path="f"), WRITE], False),
    "first page": (LONG, [READ, WRITE], False),
    "last page": (LONG, [page(2001), WRITE], False),
    "a line between pages": (LONG, [READ, page(2002), WRITE], False),
    "all pages, in any order": (LONG, [[page(1500), page(1, 10), page(5)], WRITE], True),
    "a page cut by its size": (("x" * 99 + "\n") * 400, [READ, WRITE], False),
    "a cut line": ("x" * 2001 + "\n", [READ, WRITE], False),
    "its own write": ("", [[OWN, WRITE]], True),
    "its edit of what it read": ("old\n", [READ, [EDIT, WRITE]], True),
    "its edit of what it never read": ("old\nmore\n", [EDIT, WRITE], False),
    "changed by its command": ("old\n", [READ, call("bash", command="echo >> f"), WRITE], False),
}


@pytest.mark.parametrize(("content", "turns", "replaced"), HISTORIES.values(), ids=HISTORIES)
async def test_a_write_replaces_only_what_was_seen_whole(open_room, file, content, turns, replaced):
    file.write_text(content)
    room = await open_room(mode="auto", model=turns)
    await room.host.run()
    assert (file.read_text() == "new\n") == replaced
    assert (UNSEEN in last_result(room).output) != replaced


async def test_an_empty_file_with_a_bom_can_be_written(open_room, file):
    file.write_text("", encoding="utf-16")
    room = await open_room(mode="auto", model=[READ, WRITE])
    await room.host.run()
    assert file.read_text(encoding="utf-16") == "new\n"


async def test_a_guests_edit_of_a_private_file_tells_nothing_of_the_rest(
    open_room, workspace, file
):
    (workspace / ".gitignore").write_text("f\n")
    file.write_text(before := "Aldgate\nold\n")
    room = await open_room(model=[EDIT])
    guest = await room.admit()
    await guest.prompt()
    await room.host.answer()
    await guest.next("run.finished")
    assert file.read_text() == "Aldgate\nedited\n"
    # With a hash, a guest could test guesses at the rest.
    hashes = [hashlib.sha256(x.encode()).hexdigest() for x in (before, file.read_text())]
    said = f"{guest.events} {room.model.requests}"
    assert [each for each in ("Aldgate", *hashes) if each in said] == []


async def test_a_read_does_not_count_after_the_context_is_cleared(open_room, file):
    room = await open_room(mode="auto", model=[READ, "", WRITE])
    await room.host.run()
    await room.host.call("context.clear")
    await room.host.run()
    assert UNSEEN in last_result(room).output


async def test_a_read_does_not_count_once_a_summary_has_replaced_it(open_room, file):
    file.write_text("old\n" + "a line of some length\n" * 400)
    model = [READ, "It read f.", EDIT, WRITE]
    room = await open_room(mode="auto", context_tokens=4000, model=model)
    await room.host.run()
    assert room.host.seen("context.compacted")
    assert UNSEEN in last_result(room).output


async def test_a_read_does_not_count_in_an_outside_agents_history(open_room, file):
    room = await open_room(mode="auto", model=[READ, "", WRITE])
    await room.host.run()
    _, agent = await room.with_pass()
    await agent.call("task.send", text="go on", message_id="m")
    assert UNSEEN in (await room.host.next("tool.finished", tool="write")).output


async def test_a_file_outside_the_workspace_must_be_read_first_too(open_room, workspace):
    (outside := workspace.with_name("beside")).mkdir()
    (outside / "f").write_text("old\n")
    write = call("write", path="../beside/f", content="new\n")
    room = await open_room(model=[write, call("read", path="../beside/f"), write])
    await room.host.prompt()
    for _ in range(3):
        await room.host.answer()
    await room.host.next("run.finished")
    assert UNSEEN in room.model.told()[0]
    assert (outside / "f").read_text() == "new\n"


async def test_a_write_cannot_drop_a_masked_secret_or_test_a_guess_at_it(open_room, file):
    file.write_text(content := f"old\n{TOKEN}\n")
    guesses = [call("write", path="f", content=x) for x in (content, content.replace("Z", "Y"))]
    room = await open_room(mode="auto", model=[READ, WRITE, *guesses])
    await room.host.run()
    (answer,) = set(room.model.told()[1:])
    assert "stands for a secret" in answer
    assert file.read_text() == content


async def test_the_hashes_of_a_change_do_not_depend_on_a_secret_in_the_file(open_room, file):
    file.write_text(f"old\n{TOKEN}\n")
    room = await open_room(mode="auto", model=[EDIT, READ])
    await room.host.run()
    edited, read = room.host.seen("tool.finished")
    assert TOKEN not in read.output
    shown = read.output.replace("edited", "old"), read.output
    assert [edited.change.before, edited.change.after] == [
        hashlib.sha256(f"{text}\n".encode()).hexdigest() for text in shown
    ]


async def test_the_diff_of_a_write_is_masked_before_it_is_cut(open_room, file):
    body = [f"MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cK{n}" for n in range(9)]
    key = "\n".join(["-----BEGIN PRIVATE KEY-----", *body, "-----END PRIVATE KEY-----"])
    # The limit falls in the middle of the key.
    content = "pad\n" * (MAX_DIFF_CHARACTERS // 5 - 60) + f"{key}\n" + "end\n" * 2000
    room = await open_room(mode="auto", model=[READ, call("write", path="f", content=content)])
    await room.host.run()
    diff = last_result(room).change.diff
    assert ("MIIE" in diff, "[redacted:" in diff) == (False, True)
    assert diff.endswith("\n+end\n[The rest of the diff is cut.]\n")
    assert len(diff) < MAX_DIFF_CHARACTERS + 100


@pytest.mark.parametrize("how", ["refused", "lapsed"])
async def test_a_refusal_cancels_the_rest_of_the_turn(open_room, workspace, file, clock, how):
    rest = [
        call("edit", path="f", old="edited", new="again"),
        call("write", path="g", content="x"),
        call("bash", command="touch allowed"),
        call("read", path="../beside"),
    ]
    model = [[EDIT, *rest, READ], call("write", path="next", content="x")]
    room = await open_room(model=model, allow=["touch *"], approval_seconds=60)
    await room.host.prompt()
    if how == "refused":
        await room.host.answer("CHOICE_REJECT", reason="Use tabs.")
    else:
        await room.host.next("approval.requested")
        clock.advance(60)

    assert (await room.host.next("approval.requested")).path == "next"
    _, *cancelled, read = room.model.told()
    assert ["cancels this one" in each for each in cancelled] == [True] * len(rest)
    assert (read, list(workspace.iterdir())) == ("old", [file])


@pytest.mark.parametrize("step", ["page_of", "open_file"], ids=["planning", "running"])
async def test_a_tools_exception_is_that_calls_error(open_room, file, monkeypatch, step):
    def fail(*_):
        raise KeyError(TOKEN)

    room = await open_room(mode="auto", model=[[READ, EDIT]])
    monkeypatch.setattr(reading, step, fail)
    with capture_logs() as logs:
        assert (await room.host.run()).outcome == ev.RUN_OUTCOME_COMPLETED

    failed, edited = room.host.seen("tool.finished")
    assert (failed.outcome, edited.output) == (ev.TOOL_OUTCOME_FAILED, "Changed f.")
    assert "KeyError" in failed.output
    (trace,) = [each["trace"] for each in logs if each["event"] == "a tool failed"]
    assert ("in fail" in trace, TOKEN in trace, "[redacted:" in trace) == (True, False, True)
