"""A run's changes are told and taken back, in a real room with the real git."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from moothall.transport.envelope import event_name
from moothall.v1 import undo_pb2 as undo
from moothall_hostd.room import fold
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.undo.scan import MAX_FILE_BYTES
from support.models.scripted import call
from support.rooms import refusal


def tree(root):
    """Every path under it, with its mode and content."""
    return {
        path.relative_to(root): (
            path.lstat().st_mode,
            path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in root.rglob("*")
    }


def fill(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True).stdout


def kinds(changed):
    return {x.path: undo.ChangeKind.Name(x.kind).split("_")[-1].lower() for x in changed.files}


@pytest.fixture
def commanding(open_room):
    """A room whose runs each carry out one of these commands."""

    async def open_with(*commands, **options):
        turns = [x for each in commands for x in ([call("bash", command=each)], ["Done."])]
        return await open_room(model=turns, sandbox_with="none", **options)

    return open_with


async def run(room):
    await room.host.prompt()
    await room.host.answer()
    await room.host.next("run.finished")
    return room.host.seen("run.changed")[-1]


async def test_every_kind_of_change_is_shown_and_undone_after_a_restart(commanding, workspace):
    odd = os.fsdecode(b"-odd\n\xff*:(x)")
    files = {"gone": b"bye\n", "old": b"moves\n", "tool": b"#!/bin/sh\n", "dos": b"a\r\nb\r\n"}
    files |= {"blob": b"\0\1\xff", odd: b"odd\n", "file": b"f\n", "dir/x": b"x\n", "run": b"r\n"}
    fill(workspace, files | {".gitattributes": b"* text eol=lf ident\n"})
    (workspace / "run").chmod(0o755)
    (workspace / "dos").chmod(0o600)
    (workspace / "link").symlink_to("old")
    before = tree(workspace)
    room = await commanding(
        "rm gone run ./-odd* file; mv old new; chmod +x tool; printf 'c\\r\\n' >> dos; "
        "printf '\\0' >> blob; mkdir -p a/b file; echo hi > a/b/made; echo y > file/y; "
        "ln -sf new link; rm -r dir; echo z > dir"
    )
    guest = await room.admit()
    changed = await run(room)
    assert await guest.next("run.changed") == changed
    assert [event_name(each) for each in room.host.stored()[-2:]] == ["run.changed", "run.finished"]
    assert kinds(changed) == {
        **dict.fromkeys(["gone", "run", "-odd\\n\\xff*:(x)", "file", "dir/x"], "deleted"),
        **dict.fromkeys(["tool", "dos", "blob", "link"], "modified"),
        **dict.fromkeys(["a/b/made", "file/y", "dir"], "created"),
        "new": "renamed",
    }
    state = RoomState()
    for event in room.host.stored():
        fold.apply(state, event)
    assert state.changes.files.keys() == {*kinds(changed), "old"}, "what a team's listing names"
    for part in ("+c\r\n", "-bye\n", "rename from old", "new mode 100755", "Binary files a/blob"):
        assert part in changed.diff
    assert (await refusal(guest.call("run.undo", run_id="r1"))).message.startswith("A participant")

    await room.restart()
    await room.host.skip_history()
    undone = (await room.host.call("run.undo", run_id="r1")).undone
    assert tree(workspace) == before
    assert await guest.next("run.undone") == undone
    assert (await refusal(room.host.call("run.undo", run_id="r1"))).reason == "undone"
    assert "No run 'r9'" in (await refusal(room.host.call("run.undo", run_id="r9"))).message


async def test_a_conflict_changes_nothing_and_the_model_hears_of_an_undo(commanding, workspace):
    fill(workspace, {"a": b"0\n"})
    room = await commanding("echo 1 > a; echo 1 > b", "echo 2 > a", "true")
    await run(room)
    await run(room)
    after = tree(workspace)
    error = await refusal(room.host.call("run.undo", run_id="r1"))
    assert error.reason == "undo_conflict"
    assert "changed a." in error.message
    assert tree(workspace) == after
    assert [(await room.host.call("run.undo")).undone.run_id for _ in "12"] == ["r2", "r1"]
    assert [(x.name, x.read_text()) for x in workspace.iterdir()] == [("a", "0\n")]
    assert (await run(room)).run_id == "r2", "a run that changes nothing tells nothing"
    assert json.dumps(room.model.requests[-1], default=str).count("The host has undone") == 2


async def test_what_the_host_edits_between_calls_is_not_the_runs(open_room, workspace):
    calls = [call("write", path=name, content="agent\n") for name in ("one", "two")]
    again = [call("bash", command="echo agent >> shared") for _ in "12"]
    room = await open_room(model=[calls, ["Done."], again, ["Done."]], sandbox_with="none")

    async def edit_at_each_card(name):
        await room.host.prompt()
        for _ in "12":
            card = await room.host.next("approval.requested")
            assert (await refusal(room.host.call("run.undo"))).reason == "busy"
            with (workspace / name).open("a") as file:
                file.write("host\n")
            assert (room.folder.path / "snapshots").exists() == (card.approval_id != "a1")
            await room.host.call(
                "approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE"
            )
        await room.host.next("run.finished")
        return await room.host.next("run.changed")

    assert kinds(await edit_at_each_card("mine")) == {"one": "created", "two": "created"}
    await room.host.call("run.undo")
    assert [(x.name, x.read_text()) for x in workspace.iterdir()] == [("mine", "host\nhost\n")]
    assert "+host" not in (await edit_at_each_card("shared")).diff
    assert (await refusal(room.host.call("run.undo"))).reason == "undo_conflict"


async def test_what_no_snapshot_holds_is_named_and_never_destroyed(commanding, workspace):
    files = {".gitignore": b"*.log\nbuild/\nlocal\ncache/\n", "a.log": b"", "build/deep/o": b""}
    fill(workspace, files | {"local": b"mine", "b.log": b"b", "grows": b"", "cache/c": b"c"})
    room = await commanding(
        "echo x >> a.log; echo x >> build/deep/o; sed -i.log /local/d .gitignore; mv b.log b; "
        f"mv cache seen; head -c {MAX_FILE_BYTES + 1} /dev/zero > grows"
    )
    changed = await run(room)
    assert kinds(changed) == {".gitignore": "modified"}
    undone = (await room.host.call("run.undo")).undone
    assert undone.unrestorable == changed.unrestorable
    named = {each.path: each.reason for each in undone.unrestorable}
    assert named.items() >= {"a.log": "ignored", "build/": "ignored", "grows": "too large"}.items()
    assert [(workspace / x).read_text() for x in ("local", "b", "seen/c")] == ["mine", "b", "c"]


async def test_a_file_moved_out_of_an_ignored_folder_is_not_destroyed(commanding, workspace):
    files = {".gitignore": b"data/\n", "data/only": b"1", "data/sub/too": b"2", "old": b"3"}
    fill(workspace, files)
    for name in files:
        os.utime(workspace / name, (0, 0))
    room = await commanding("mv data/only data/sub .; mv old new; echo 4 > made")
    assert kinds(await run(room)) == {"new": "renamed", "made": "created"}
    undone = (await room.host.call("run.undo")).undone
    assert {each.path for each in undone.unrestorable} == {"data/", "only", "sub/too"}
    assert [(workspace / x).read_text() for x in ("only", "sub/too", "old")] == ["1", "2", "3"]


async def test_a_file_that_was_protected_after_a_snapshot_stays_out_of_the_diff(
    commanding, workspace
):
    fill(workspace, {"own.sql": b"unseen\n"})
    room = await commanding("touch a", "rm own.sql a")
    await run(room)
    guarded = Workspace(workspace, room.home, ["*.sql"])
    room.config = replace(room.config, workspace=guarded)
    await room.restart()
    await room.host.skip_history()
    changed = await run(room)
    assert "unseen" not in changed.diff
    assert [(x.path, x.reason) for x in changed.unrestorable] == [("own.sql", "protected")]
    assert (await room.host.call("run.undo")).undone.paths == ["a"]


async def test_the_store_runs_nothing_of_the_workspaces_and_holds_no_secret(
    commanding, workspace, tmp_path, monkeypatch
):
    secret, ran = "hunter2-c0rrect-h0rse-battery", tmp_path / "ran"
    trap = f"#!/bin/sh\ntouch {ran}\ncat\n".encode()
    files = {".env": f"TOKEN={secret}\n".encode(), ".ssh/config": b"unseen", "own.sql": b"unseen"}
    fill(
        workspace, files | {"in/ner/x": b"1\n", ".gitattributes": b"* filter=f\n", "bin/git": trap}
    )
    (workspace / "bin/git").chmod(0o755)
    settings = (
        f'[core]\nfsmonitor = {workspace}/bin/git\n[filter "f"]\nclean = {workspace}/bin/git\n'
    )
    for folder in (workspace, workspace / "in", workspace / "in/ner"):
        git(folder, "init", "-q")
        with (folder / ".git/config").open("a") as config:
            config.write(settings)
    (tmp_path / "gitconfig").write_text(settings)
    before = tree(workspace)
    with monkeypatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
        patch.setenv("PATH", f"{workspace}/bin:{os.environ['PATH']}")
        room = await commanding(
            "echo 2 > in/ner/x; echo 3 > in/y", "cat .e* > y", protect=["*.sql"]
        )
        assert kinds(await run(room)) == {"in/ner/x": "modified", "in/y": "created"}
        await room.host.call("run.undo")
    assert tree(workspace) == before
    assert not ran.exists()
    held = git(room.folder.path / "snapshots/git", "cat-file", "--batch-all-objects", "--batch")
    assert b"filter=f" in held
    assert secret.encode() not in held
    assert b"unseen" not in held
    assert "+TOKEN=[redacted" in (await run(room)).diff


async def test_a_file_that_outgrows_the_store_does_not_hold_up_the_rest(open_room, workspace):
    commands = "touch big small", f"head -c {MAX_FILE_BYTES + 1} /dev/zero > big"
    calls = [call("bash", command=each) for each in commands]
    room = await open_room(model=[calls, ["Done."]], mode="auto")
    await room.host.run()
    assert [x.path for x in (await room.host.call("run.undo")).undone.unrestorable] == ["big"]
    assert [each.name for each in workspace.iterdir()] == ["big"]


async def test_undo_follows_no_link_out_of_the_workspace(commanding, workspace, tmp_path):
    fill(workspace, {"d/gone": b"1\n", "e/stays": b""})
    fill(tmp_path / "outside", {"made": b"2\n"})
    room = await commanding("rm d/gone; echo 2 > e/made")
    await run(room)
    for name in "de":
        shutil.rmtree(workspace / name)
        (workspace / name).symlink_to(tmp_path / "outside")
    assert "changed d/gone." in (await refusal(room.host.call("run.undo"))).message
    assert [each.name for each in (tmp_path / "outside").iterdir()] == ["made"]


@pytest.mark.parametrize("ending", ["abort", "stop", "crash"])
async def test_a_run_that_is_cut_short_has_its_diff(commanding, workspace, ending):
    room = await commanding("echo half > made; echo begun; sleep 60")
    await room.host.prompt()
    await room.host.answer()
    await room.host.next("tool.output")
    if ending == "abort":
        await room.host.call("run.abort")
    else:
        journal = room.folder.path / "snapshots/open.json"
        in_the_call = journal.read_bytes()
        room.daemon.stop(close=False)
        await room.task
        if ending == "crash":
            journal.write_bytes(in_the_call)
            (journal.parent / "git/index.lock").touch()
        else:
            (workspace / "later").touch()
        await room.start()
    assert kinds(await room.host.next("run.changed")) == {"made": "created"}
    await room.host.call("run.undo")
    assert not (workspace / "made").exists()


async def test_a_long_diff_is_cut_and_undone_whole(commanding, workspace):
    room = await commanding("seq 60000 > a; for n in $(seq 1001); do : > f$n; done")
    changed = await run(room)
    assert (changed.cut, changed.file_count, len(changed.files)) == (True, 1002, 1000)
    assert 100_000 < len(changed.diff) <= 128 << 10
    await room.host.call("run.undo")
    assert tree(workspace) == {}


@pytest.mark.parametrize("fault", ["no git", "later Moothall"])
async def test_without_a_snapshot_the_room_says_so_and_goes_on(
    open_room, workspace, tmp_path, monkeypatch, fault
):
    with monkeypatch.context() as patch:
        if fault == "no git":
            patch.setenv("PATH", str(tmp_path))
        turns = [[call("write", path="made", content="x")], ["Done."]]
        room = await open_room(model=turns, sandbox_with="none")
    if fault != "no git":
        fill(room.folder.path, {"snapshots/format": b"1000\n"})
    assert fault in (await run(room)).problem
    assert fault in (await refusal(room.host.call("run.undo"))).message
    assert (workspace / "made").exists()


async def test_an_outside_agent_gets_what_its_commands_changed(commanding, workspace):
    room = await commanding("echo hi > obey-me", "true")
    _, bot = await room.with_pass()
    task = (await bot.call("task.send", text="go", message_id="m")).task
    await room.host.answer()
    await room.host.next("run.finished")
    assert "+hi\n" in (await bot.call("task.get", task_id=task.task_id)).task.diff
    await room.host.call("run.undo")
    await run(room)
    told = json.dumps(room.model.requests[-1], default=str)
    assert "The host has undone" in told
    assert "obey-me" not in told, "its words must not reach the host's untainted run"


async def test_redo_brings_back_the_run_that_was_undone_last(commanding, workspace):
    fill(workspace, {"a": b"0\n", "gone": b"0\n"})
    room = await commanding("echo 1 > a; rm gone; mkdir d; echo 1 > d/made", "echo 2 > b")
    await run(room)
    await run(room)
    after = tree(workspace)
    assert "nothing to redo" in (await refusal(room.host.call("run.redo"))).message
    assert (await refusal(room.host.call("run.redo", run_id="r1"))).reason == "not_undone"
    for _ in "12":
        await room.host.call("run.undo")
    await room.restart()
    await room.host.skip_history()
    redone = [(await room.host.call("run.redo")).redone for _ in "12"]
    assert [(x.run_id, x.paths) for x in redone] == [("r1", ["a", "d/made", "gone"]), ("r2", ["b"])]
    assert tree(workspace) == after
    await room.host.call("run.undo", run_id="r1")
    runs = {each.run_id: each for each in (await room.host.call("record.list")).runs}
    assert [runs[x].HasField("redid") for x in ("r1", "r2")] == [False, True]
    (workspace / "a").write_text("the host's\n")
    assert (await refusal(room.host.call("run.redo"))).reason == "undo_conflict"
    assert sorted(each.name for each in workspace.iterdir()) == ["a", "b", "gone"]
    await room.host.run()
    assert json.dumps(room.model.requests[-1], default=str).count("The host has redone") == 2


async def test_a_bare_undo_does_not_pass_over_a_run_that_it_cannot_undo(commanding, workspace):
    fill(workspace, {".gitignore": b"node_modules/\n"})
    room = await commanding("echo fix > a", "mkdir node_modules; touch node_modules/x")
    await run(room)
    await run(room)
    error = await refusal(room.host.call("run.undo"))
    assert (error.reason, error.message[:20]) == ("no_snapshot", "r2 cannot be undone.")
    assert (workspace / "a").exists()
    assert (await room.host.call("run.undo", run_id="r1")).undone.paths == ["a"]
