"""Applying a proposal: what was shown, once, wholly or not at all, and with no edit lost."""

import asyncio
import errno
import json
import os
import signal
import time

import pytest

from moothall.client import attach
from moothall.client.room import ROOM
from moothall.v1.proposal_pb2 import VERDICT_APPLY, DecideProposalRequest
from moothall_hostd.workspace.undo import restore
from support.clients.hosts import hosting, using
from support.models.scripted import Pause, call
from support.proposals import TEN_LINES, decide, diff_of, edit, files_of, proposal_of, propose, work
from support.repositories import make_files, make_repository
from support.rooms import Member, refusal, running

pytestmark = pytest.mark.threat("B12")
THREE_FILES = dict.fromkeys("abc", TEN_LINES)
EDIT_ALL = "sed -i 's/line 1$/one/' a b c"


def before_writing(monkeypatch, name, interfere):
    """Calls `interfere` once, when the apply is about to replace that file."""
    replace_entry, due = restore.replace_entry, [interfere]

    def replace(real, *arguments, **options):
        if real.name == name and due:
            due.pop()()
        replace_entry(real, *arguments, **options)

    monkeypatch.setattr(restore, "replace_entry", replace)


async def test_an_apply_merges_what_was_shown_once_and_can_be_undone(open_room, workspace):
    make_repository(workspace, {"a.txt": TEN_LINES, "gone/x": "x\n", "file": "f\n", "old": "o\n"})
    room = await open_room(threads="open")
    gus, phone = await room.admit("gus"), await room.pair()
    command = """sed -i 's/line 1$/one/' a.txt; rm -r gone file; echo g > gone; mv old new
        mkdir file; echo y > file/y; chmod +x file/y; ln -s a.txt link"""
    opened = await proposal_of(room, gus, command)
    await work(room, gus, "echo late >> a.txt; touch late", opened.thread_id)
    edit(workspace / "a.txt", "line 9", "nine")
    before = files_of(workspace)
    assert (await refusal(decide(gus, opened))).type == "denied"

    request = DecideProposalRequest(proposal_id=opened.proposal_id, verdict=VERDICT_APPLY)
    tries = [x.client.retriable(ROOM["proposal.decide"], request, "1") for x in (phone, phone)]
    first, retried = await asyncio.gather(*tries)
    assert first == retried
    assert "has been applied" in (await refusal(decide(room.host, opened))).message
    merged = TEN_LINES.replace("line 1\n", "one\n").replace("line 9", "nine").encode()
    after = {"a.txt": merged, "gone": b"g\n", "new": b"o\n", "link": "a.txt"}
    after |= {"file": None, "file/y": b"y\n"}
    assert files_of(workspace) == after
    assert os.access(workspace / "file/y", os.X_OK)

    await room.host.run("What now?")
    assert not room.host.seen("run.started")[-1].tainted
    told = json.dumps(room.model.requests[-1]["messages"])
    assert '> \\"a.txt\\"' in told
    assert "Fix the bug" not in told

    async def changed_in_thread():
        return {x.path for x in (await gus.call("thread.diff", thread_id=opened.thread_id)).files}

    assert await changed_in_thread() == {"a.txt", "late"}
    await room.host.call("run.undo", run_id=first.run_id)
    assert files_of(workspace) == before
    assert "link" in await changed_in_thread()
    await room.host.call("run.redo", run_id=first.run_id)
    assert files_of(workspace) == after
    await room.restart()
    assert await changed_in_thread() == {"a.txt", "late"}


async def test_two_deciders_give_one_verdict_and_the_rest_is_proposed_again(open_room, workspace):
    make_repository(workspace, THREE_FILES)
    room = await open_room()
    phone = await room.pair()
    opened = await proposal_of(room, room.host, EDIT_ALL)
    assert (await refusal(decide(phone, opened, paths=["d"]))).type == "invalid"

    both = decide(room.host, opened, paths=["a"]), decide(phone, opened, paths=["b"])
    results = await asyncio.gather(*both, return_exceptions=True)
    assert sorted(getattr(each, "reason", "") for each in results) == ["", "proposal_ended"]
    (taken,) = (await phone.next("proposal.decided")).paths
    assert [name for name in "abc" if (workspace / name).read_text() != TEN_LINES] == [taken]
    rest = await propose(room.host, opened.thread_id)
    assert {file.path for file in rest.files} == set("abc") - {taken}


async def test_a_conflict_a_link_or_a_newly_barred_path_changes_nothing(
    open_room, workspace, tmp_path
):
    make_repository(workspace, THREE_FILES)
    room = await open_room()
    opened = await proposal_of(room, room.host, f"{EDIT_ALL}; mkdir docs; touch docs/x y.tmp")

    async def refused(*paths):
        before = files_of(workspace)
        error = await refusal(decide(room.host, opened, paths=["a", *paths]))
        assert (error.type, files_of(workspace)) == ("conflict", before)
        return error.message

    edit(workspace / "b", "line 1\n", "uno\n")
    assert "in b. Returning it hands" in await refused("b")
    (tmp_path / "elsewhere").mkdir()
    (workspace / "docs").symlink_to(tmp_path / "elsewhere")
    assert "docs/x (beyond a link)" in await refused("docs/x")
    assert not files_of(tmp_path / "elsewhere")
    (workspace / ".git/info/exclude").write_text("*.tmp\n")
    assert "y.tmp (ignored)" in await refused("y.tmp")
    await room.host.call("rule.add", effect="deny", text="write:c")
    assert "c (denied by a rule)" in await refused("c")


async def test_a_save_a_full_disk_or_a_close_in_the_middle_loses_nothing(
    open_room, workspace, monkeypatch
):
    make_repository(workspace, THREE_FILES)
    room, loop = await open_room(), asyncio.get_running_loop()
    opened = await proposal_of(room, room.host, f"{EDIT_ALL}; mkdir add; touch add/new")
    before = files_of(workspace)

    def fill_the_disk():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before_writing(monkeypatch, "c", fill_the_disk)
    assert "No space left" in (await refusal(decide(room.host, opened))).message
    assert files_of(workspace) == before

    before_writing(monkeypatch, "c", lambda: edit(workspace / "c", "line 9", "nine"))
    await decide(room.host, opened)
    assert (workspace / "b").read_text() == (edited := TEN_LINES.replace("line 1\n", "one\n"))
    assert (workspace / "c").read_text() == edited.replace("line 9", "nine")

    def close_the_thread():
        closing = room.host.call("thread.close", thread_id=opened.thread_id)
        asyncio.run_coroutine_threadsafe(closing, loop).result()

    opened = await proposal_of(room, room.host, "echo more | tee -a a b", opened.thread_id)
    before = files_of(workspace)
    before_writing(monkeypatch, "b", close_the_thread)
    assert "void" in (await refusal(decide(room.host, opened))).message
    assert files_of(workspace) == before


async def test_a_save_over_an_apply_that_is_taken_back_keeps_the_earlier_version_too(
    open_room, workspace, monkeypatch
):
    make_repository(workspace, {"a.txt": TEN_LINES, "b/inner": "inner\n", "c": TEN_LINES})
    (workspace / "a.txt").chmod(0o600)
    room = await open_room()
    opened = await proposal_of(room, room.host, "rm -r a.txt b; echo b > b; echo more >> c")

    def save_and_fail():
        make_files(workspace, {"a.txt": "mine\n", "b": "mine\n"})
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    before_writing(monkeypatch, "c", save_and_fail)
    assert (await refusal(decide(room.host, opened))).reason == "apply_failed"
    (file,), (folder,) = workspace.glob("a.conflict-*.txt"), workspace.glob("b.conflict-*")
    saved = {"a.txt": b"mine\n", "b": b"mine\n", "c": TEN_LINES.encode()}
    earlier = {file.name: TEN_LINES.encode(), folder.name: None, f"{folder.name}/inner": b"inner\n"}
    assert files_of(workspace) == saved | earlier
    assert file.stat().st_mode & 0o777 == 0o600


async def test_a_rename_brings_back_no_lines_that_it_did_not_show(open_room, workspace):
    make_repository(workspace, {"kept": "kept\n"})
    make_files(workspace, {"draft": "second thoughts\n"})
    room = await open_room()
    opened = await proposal_of(room, room.host, "mv draft final")
    assert "second thoughts" not in await diff_of(room.host, opened)
    (workspace / "draft").unlink()

    for verdict in ("APPLY", "BRANCH"):
        assert (await refusal(decide(room.host, opened, verdict))).reason == "merge_conflict"
    assert files_of(workspace) == {"kept": b"kept\n"}

    await decide(room.host, opened, "RETURN")
    await room.host.next("run.finished", run_id="r2")
    again = await propose(room.host, opened.thread_id)
    assert "+second thoughts" in await diff_of(room.host, again)


async def test_a_renamed_file_is_no_more_readable_than_it_was(open_room, workspace):
    make_repository(workspace, {"draft": "for me\n"})
    (workspace / "draft").chmod(0o600)
    room = await open_room()
    await decide(room.host, await proposal_of(room, room.host, "mv draft final"))
    assert (workspace / "final").stat().st_mode & 0o777 == 0o600


async def test_an_apply_is_not_counted_as_the_change_of_an_open_main_run(open_room, workspace):
    make_repository(workspace, THREE_FILES | {".gitignore": "go\n"})
    os.mkfifo(workspace / "go")
    room = await open_room(mode="auto")
    first = await proposal_of(room, room.host, "echo more >> a")
    second = await proposal_of(room, room.host, "echo more >> b; rm c")
    pause = Pause()
    room.model.replies += [[pause, call("bash", command="cat go; touch own")]]
    run_id = await room.host.prompt()

    await pause.reached.wait()
    await decide(room.host, first)
    pause.go_on.set()
    await room.host.next("tool.started", run_id=run_id)
    await decide(room.host, second)
    await asyncio.to_thread((workspace / "go").write_text, "")
    changed = await room.host.next("run.changed", run_id=run_id)
    assert ([file.path for file in changed.files], changed.doubt) == (["own"], "")
    await room.host.next("run.finished", run_id=run_id)
    await room.host.call("run.undo", run_id=run_id)
    assert set(files_of(workspace) | {"go": None}) == {"a", "b", ".gitignore", "go"}


async def test_an_applied_gitignore_opens_no_private_file(open_room, workspace):
    make_repository(workspace, {".gitignore": "notes.txt\n", "notes.txt": "mine\n"})
    room = await open_room()
    opened = await proposal_of(room, room.host, ": > .gitignore")
    await decide(room.host, opened)
    await work(room, room.host, "test ! -e notes.txt")


async def test_a_kill_in_mid_apply_is_taken_back_at_the_next_start(
    moothall, start_model, workspace, home
):
    names = [f"f{number:03}" for number in range(300)]
    make_repository(workspace, dict.fromkeys(names, TEN_LINES))
    before = files_of(workspace)
    model = await start_model(
        call("bash", command="sed -i 's/line 1$/one/' f*; mkdir a; touch a/b")
    )
    hostd = await hosting(moothall, *using(model), command="hostd")
    verdict = {"proposal_id": "c1", "verdict": "VERDICT_APPLY"}

    def kill_part_way():
        deadline = time.monotonic() + 30
        while not (workspace / "f005").read_text().startswith("one"):
            assert time.monotonic() < deadline
        hostd.process.send_signal(signal.SIGKILL)

    async with attach(hostd.room, home=home) as client, running((host := Member(client)).listen()):
        await propose(host, await host.run_thread())
        async with running(host.call("proposal.decide", **verdict)):
            await asyncio.to_thread(kill_part_way)
    await hostd.exit_status()
    assert (workspace / names[-1]).read_text() == TEN_LINES, "the kill came too late"
    make_files(workspace, {"f001": (workspace / "f001").read_text() + "mine\n"})

    hostd = await hosting(moothall, "--resume", hostd.room, command="hostd")
    assert files_of(workspace) == before | {"f001": f"{TEN_LINES}mine\n".encode()}
    async with attach(hostd.room, home=home) as client:
        assert (await client.call("proposal.decide", **verdict)).run_id == "c1"
    assert all((workspace / name).read_text().startswith("one") for name in names)
