"""A thread's tools act on its copy, which it gets when it needs one."""

import asyncio
import json
import shutil

import pytest

from moothall.errors import Denied
from moothall.v1 import events_pb2 as ev
from moothall_hostd.copies.recorder import Recorder
from moothall_hostd.storage.fork import fork_room
from moothall_hostd.storage.room_folder import RoomFolder
from support.models.scripted import call
from support.proposals import calling
from support.repositories import git, make_files, make_repository
from support.rooms import refusal

MECHANISMS = [pytest.param("bubblewrap", marks=pytest.mark.needs("bwrap")), "landlock"]
SECRET = "Zq8vN2kLx7Pw4Rt9Bm3Y"


async def diff_of(member, thread_id):
    diff = await member.call("thread.diff", thread_id=thread_id)
    return [each.path for each in diff.files]


async def until(condition):
    """No event tells of these changes to the disk."""
    async with asyncio.timeout(30):
        while not await asyncio.to_thread(condition):
            pass


async def test_a_question_costs_no_copy_and_sees_no_later_edit(open_room, workspace):
    make_repository(workspace, {"a.py": "first a\n", "b.py": "first b\n", "AGENTS.md": "Be brief"})
    room = await open_room()
    gus = await room.admit("gus")
    asking, searching, missing, writing = [await gus.run_thread() for _ in range(4)]
    read_a = call("read", path="a.py")
    assert await calling(room, gus, writing, read_a) == ["first a"]
    make_files(workspace, {"b.py": "later b\n", "c.py": "later c\n", "AGENTS.md": "Be later"})

    assert await calling(room, gus, asking, read_a) == ["first a"]
    assert not room.host.seen("thread.copied")
    assert await diff_of(gus, asking) == []
    assert not list(room.folder.path.glob("copies/threads/*/tree"))

    assert await calling(room, gus, asking, call("read", path="b.py")) == ["first b"]
    grep = call("grep", pattern="later|first b")
    assert await calling(room, gus, searching, grep) == ["b.py:1: first b"]
    (output,) = await calling(room, gus, missing, call("read", path="c.py"))
    assert "No such file" in output
    # What it read in the workspace counts as seen in the copy.
    write = call("write", path="a.py", content="mine\n")
    assert await calling(room, gus, writing, write) == ["Changed a.py."]

    copied = [each.thread_id for each in room.host.seen("thread.copied")]
    assert copied == [asking, searching, missing, writing]
    assert all("Be brief" in json.dumps(request) for request in room.model.requests)
    assert room.host.seen("approval.requested") == room.host.seen("run.changed") == []


async def test_the_model_and_the_main_thread_do_not_wait_for_a_recording(
    open_room, workspace, monkeypatch
):
    make_repository(workspace, {".gitignore": ".env\n", "AGENTS.md": f"Log in with {SECRET}."})
    room = await open_room(mode="auto")
    make_files(workspace, {".env": f"API_TOKEN={SECRET}\n"})
    loop, go_on, record = asyncio.get_running_loop(), asyncio.Event(), Recorder.record

    def record_slowly(recorder):
        asyncio.run_coroutine_threadsafe(go_on.wait(), loop).result(30)
        return record(recorder)

    monkeypatch.setattr(Recorder, "record", record_slowly)
    starting = asyncio.create_task(room.host.start_thread())
    await room.host.next("run.finished", outcome=ev.RUN_OUTCOME_COMPLETED)
    (request,) = map(json.dumps, room.model.requests)
    assert ("Log in with" in request, SECRET in request) == (True, False)
    assert await calling(room, room.host, "", call("write", path="a", content="")) == ["Made a."]

    assert not starting.done()
    go_on.set()
    await starting


@pytest.mark.threat("B9")
async def test_file_tools_change_nothing_but_the_copy(open_room, workspace, tmp_path):
    project = {".gitignore": "node_modules/\n", "a.py": "one\n", "pkg/i.js": "host's\n"}
    make_repository(workspace, project | {"node_modules/dep/i.js": "a dependency\n"})
    (workspace / "node_modules/pkg").symlink_to("../pkg")
    (workspace / "absolute").symlink_to(workspace / "pkg")
    (workspace / "away").symlink_to(tmp_path)
    make_files(tmp_path, {"beside/notes": "outside\n"})
    room = await open_room(deny=[f"write:{workspace}/fixed"])
    other, thread = await room.host.run_thread(), await room.host.run_thread()
    await calling(room, room.host, other, call("write", path="theirs", content="other's\n"))
    theirs = room.folder.path / "copies/threads" / other / "tree/theirs"
    status = git(workspace, "status", "--short", "--ignored")
    barred = [
        *("node_modules/dep/new", f"{workspace}/.git/hooks/pre-commit", ".git/config", "fixed"),
        *(f"../../{other}/tree/new", f"{theirs}2", "../beside/new", "away/beside/new", ".env"),
    ]

    outputs = await calling(
        room,
        room.host,
        thread,
        call("edit", path=f"{workspace}/a.py", old="one", new="two"),
        call("edit", path="absolute/i.js", old="host's", new="thread's"),
        call("write", path="away/app/b.py", content=""),
        call("read", path="node_modules/pkg/i.js"),
        call("grep", pattern="depend", path="node_modules"),
        call("glob", pattern="*.js"),
        call("read", path="../beside/notes"),
        call("read", path=str(theirs)),
        *(call("write", path=path, content="x") for path in barred),
        answers=["CHOICE_ONCE"],
    )

    assert outputs[:7] == [
        *("Changed a.py.", "Changed pkg/i.js.", "Made b.py.", "thread's"),
        *("node_modules/dep/i.js:1: a dependency", "pkg/i.js", "outside"),
    ]
    assert "protected" in outputs[7]
    assert not [output for output in outputs[8:] if output.startswith(("Made", "Changed"))]
    assert len(room.host.seen("approval.requested")) == 1
    assert await diff_of(room.host, thread) == ["a.py", "b.py", "pkg/i.js"]
    assert await diff_of(room.host, other) == ["theirs"]
    assert git(workspace, "status", "--short", "--ignored") == status


@pytest.mark.threat("B11")
@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_a_private_file_is_in_the_copy_only_by_the_hosts_answer(
    open_room, workspace, mechanism
):
    stubs = {f"api/v1/m{number}_pb2.py": "stub\n" for number in range(30)}
    project = {".gitignore": "*_pb2.py\n*.txt\n", "api/v1/__init__.py": "", "notes.txt": "mine\n"}
    make_repository(workspace, project | stubs)
    room = await open_room(sandbox_with=mechanism, threads="open")
    gus = await room.admit("gus")
    thread, other = await gus.run_thread(), await gus.run_thread()
    cat_notes = {"command": "cat notes.txt"}
    cat_stubs = {"command": "cat api/v1/m29_pb2.py"}

    failed, own, read_own = await calling(
        room,
        gus,
        other,
        call("bash", command="cat api/v1/m29_pb2.py 2>&1 | tail"),
        call("bash", command="echo log >own.txt; git add -A; git commit -q --allow-empty -m Mine"),
        call("read", path="own.txt"),
    )
    assert "api/v1/ (30 files), notes.txt" in failed
    assert (own, read_own) == ("[It printed nothing.]", "log")

    *opened, afterwards, shared = await calling(
        room,
        gus,
        thread,
        call("bash", **cat_notes, private_files=["notes.txt"]),
        call("read", path="notes.txt"),
        call("bash", **cat_notes),
        call("bash", **cat_stubs, private_files=["api/v1"]),
        answers=["CHOICE_ONCE", "CHOICE_ONCE", "CHOICE_ALWAYS"],
    )
    assert [output.strip() for output in (*opened, shared)] == ["mine", "mine", "stub"]
    assert "No such file" in afterwards
    assert await calling(room, gus, other, call("bash", **cat_stubs)) == ["stub\n"]
    await room.host.call("file.unshare", path="api/v1")
    assert "No such file" in (await calling(room, gus, other, call("bash", **cat_stubs)))[0]
    assert len(room.host.seen("approval.requested")) == 3
    assert git(workspace, "log", "--format=%s") == "Start\n"


@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_file_tools_read_dependencies_as_the_threads_commands_left_them(
    open_room, workspace, mechanism
):
    packages = {"node_modules/kept/i.js": "kept\n"}
    make_repository(workspace, {".gitignore": "node_modules/\n"} | packages)
    room = await open_room(sandbox_with=mechanism)
    thread = await room.host.run_thread()
    install = "cd node_modules; mkdir new; echo new >new/i.js; ln -s ~/../.. new/up"

    _, kept, new, found = await calling(
        room,
        room.host,
        thread,
        call("bash", command=install),
        call("read", path="node_modules/kept/i.js"),
        call("read", path="node_modules/new/i.js"),
        call("grep", pattern=".", path="node_modules/new"),
    )

    assert (kept, new, found) == ("kept", "new", "node_modules/new/i.js:1: new")
    diff = await room.host.call("thread.diff", thread_id=thread)
    assert [*diff.files, *diff.left_out] == []


async def test_a_copy_is_updated_outlives_a_restart_and_a_fork_and_is_deleted(
    open_room, workspace, home
):
    make_repository(workspace, {"a.py": "one\n", "b.py": "one\n"})
    room = await open_room()
    gus, ada = await room.admit("gus"), await room.admit("ada")
    thread = await gus.run_thread()
    await calling(room, gus, thread, call("edit", path="a.py", old="one", new="thread"))
    make_files(workspace, {"a.py": "host\n", "b.py": "host\n"})

    assert isinstance(await refusal(ada.call("thread.update", thread_id=thread)), Denied)
    room.model.replies[:] = [call("read", path="a.py"), call("bash", command="true")]
    done = await gus.call("thread.update", thread_id=thread)
    assert (done.updated.paths, done.updated.conflicts) == (["a.py", "b.py"], ["a.py"])
    assert "<<<<<<<" in (await gus.next("tool.finished", run_id=done.run_id)).output
    await gus.next("approval.requested")
    assert (await refusal(gus.call("thread.update", thread_id=thread))).reason == "busy"
    assert "merged into your copy" in json.dumps(room.model.requests[-1])

    await room.restart()
    (patch,) = (await room.host.call("thread.diff", thread_id=thread)).patches
    assert (patch.path, "\n+thread\n" in patch.diff) == ("a.py", True)
    first, room.folder = room.folder, RoomFolder.open(home, fork_room(home, room.ready.room, 0))
    await room.host.call("thread.close", thread_id=thread)
    await until(lambda: not (first.path / "copies/threads" / thread).exists())
    await room.restart()
    shutil.rmtree(first.path)

    await room.host.skip_history()
    assert await calling(room, room.host, thread, call("read", path="b.py")) == ["host"]
    assert await diff_of(room.host, thread) == ["a.py"]
    tree = room.folder.path / "copies/threads" / thread / "tree"
    assert git(tree, "log", "--format=%s") == "Start\n"
    assert len(room.host.seen("thread.copied")) == 1


async def test_a_large_project_is_stored_when_a_guest_joins_and_freed_at_the_end(
    open_room, workspace
):
    make_files(workspace, {f"part{n // 100}/{n}": str(n) for n in range(2000)})
    room = await open_room()
    await room.admit("gus")
    await until(lambda: (room.folder.path / "copies/store/index").exists())

    room.daemon.stop(close=False)
    await room.task
    assert not (room.folder.path / "copies").exists()


async def test_a_copy_that_cannot_be_made_says_why_and_others_go_on(open_room, workspace):
    make_repository(workspace, {"a.py": "one\n"})
    room = await open_room()
    unlucky, other = await room.host.run_thread(), await room.host.run_thread()
    (obstacle := room.folder.path / "copies/history").touch()
    write = call("write", path="b.py", content="")

    (output,) = await calling(room, room.host, unlucky, write)
    assert output.startswith("The work on a copy of the project failed: ")
    assert not list(room.folder.path.glob("copies/threads/*/tree"))
    assert await calling(room, room.host, other, call("read", path="a.py")) == ["one"]

    obstacle.unlink()
    assert await calling(room, room.host, unlucky, write) == ["Made b.py."]


async def test_a_command_that_is_refused_tmp_is_told_where_files_last(open_room):
    room = await open_room(sandbox_with="landlock")
    commands = "echo a >/tmp/moothall-refused", "echo kept >$HOME/note", "cat $HOME/note"
    thread = await room.host.run_thread()
    calls = (call("bash", command=each) for each in commands)
    refused, _, kept = await calling(room, room.host, thread, *calls)
    assert "Use $TMPDIR, or $HOME" in refused
    assert kept == "kept\n"
