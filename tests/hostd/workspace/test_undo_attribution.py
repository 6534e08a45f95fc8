"""A run is credited with its own changes alone, and its diff shows nothing private."""

import asyncio
import os

import pytest

from moothall_hostd.tools.files import writing
from moothall_hostd.workspace.private.project import ProjectFile
from moothall_hostd.workspace.undo import restore
from support.models.scripted import call
from support.repositories import git, make_files, make_repository
from support.rooms import refusal


def texts(folder):
    return {each.name: each.read_text() for each in folder.iterdir() if each.is_file()}


def paths(changed):
    return [each.path for each in changed.files]


def left(changed):
    return {each.path: each.reason for each in changed.unrestorable}


def bash(*commands):
    return [call("bash", command=each) for each in commands]


@pytest.fixture
def doing(open_room):
    """A room whose runs each make one of these lists of calls, with no card."""

    def open_with(*runs, **options):
        turns = [turn for calls in runs for turn in (calls, ["Done."])]
        return open_room(model=turns, mode="auto", sandbox_with="none", **options)

    return open_with


async def changes_of_run(room):
    await room.host.run()
    return room.host.seen("run.changed")[-1]


@pytest.fixture
def pausing(doing, tmp_path):
    """Starts a run whose command does its work and then waits. It gives the way to end the run."""

    async def start(command):
        os.mkfifo(pipe := tmp_path / "pause")
        room = await doing(bash(f"{command}; echo paused; read -r < {pipe}"))
        await room.host.prompt()
        await room.host.next("tool.output")

        async def finish():
            await asyncio.to_thread(pipe.write_text, "\n")
            await room.host.next("run.finished")
            return room.host.seen("run.changed")[-1]

        return room, finish

    return start


async def test_a_file_tool_is_credited_only_with_what_it_wrote(doing, workspace, monkeypatch):
    def replace_while_the_host_works(*arguments, **options):
        (workspace / "mine").write_text("host\n")
        replace_file(*arguments, **options)
        if arguments[0].name == "both":
            (workspace / "both").write_text("agent\nhost\n")

    replace_file = writing.replace_file
    monkeypatch.setattr(writing, "replace_file", replace_while_the_host_works)
    room = await doing(*([call("write", path=x, content="agent\n")] for x in ("made", "both")))
    assert paths(await changes_of_run(room)) == ["made"]
    await room.host.call("run.undo")
    assert texts(workspace) == {"mine": "host\n"}
    assert "host" not in (await changes_of_run(room)).diff
    assert (await refusal(room.host.call("run.undo"))).reason == "undo_conflict"


def make_two_branches(folder):
    make_repository(folder, {"a": "main\n", "b": "same\n"})
    git(folder, "switch", "--quiet", "--create", "other")
    make_files(folder, {"a": "other\n"})
    git(folder, "commit", "--quiet", "--all", "--message", "Other")
    git(folder, "switch", "--quiet", "main")


@pytest.mark.parametrize("folder", [".", "nested"])
async def test_a_run_during_which_the_branch_was_switched_is_not_undone(pausing, workspace, folder):
    make_two_branches(workspace / folder)
    room, finish = await pausing(f"echo run > {folder}/b")
    git(workspace / folder, "switch", "--quiet", "other")
    assert "branch was switched" in (await finish()).doubt
    assert (await refusal(room.host.call("run.undo"))).reason == "unsure"
    assert texts(workspace / folder) == {"a": "other\n", "b": "run\n"}


@pytest.mark.parametrize(
    "calls", [bash("echo run > b"), [call("edit", path="b", old="same", new="run")]]
)
async def test_undo_and_redo_wait_for_the_runs_own_branch(doing, workspace, calls):
    make_two_branches(workspace)
    room = await doing(calls)
    await room.host.run()
    for operation, then in (("run.undo", "same\n"), ("run.redo", "run\n")):
        git(workspace, "switch", "--quiet", "other")
        error = await refusal(room.host.call(operation))
        assert "it ran on main, and git is now on other" in error.message
        git(workspace, "switch", "--quiet", "main")
        await room.host.call(operation)
        assert texts(workspace) == {"a": "main\n", "b": then}


COMMIT = "git -c user.name=a -c user.email=a@example.com commit -qam Fix"


@pytest.mark.parametrize(
    "commands",
    [
        ["git switch -qc fix", COMMIT],
        [f"git switch -qc fix && {COMMIT}"],
        [f"{COMMIT} && git branch -m fix"],
        ["git switch -q --detach", COMMIT],
    ],
)
async def test_a_run_that_makes_a_branch_and_commits_can_be_undone(doing, workspace, commands):
    make_two_branches(workspace)
    room = await doing(bash("echo run > b", *commands))
    assert not (await changes_of_run(room)).doubt
    await room.host.call("run.undo")
    assert texts(workspace) == {"a": "main\n", "b": "same\n"}


@pytest.mark.parametrize(
    "switch",
    [
        "git switch -qc fix other",
        "git switch -qc fix && git merge -q other",
        "git config core.logAllRefUpdates false && rm -r .git/logs && git switch -q other",
    ],
)
async def test_a_commit_does_not_hide_a_switch_before_it(doing, workspace, switch):
    make_two_branches(workspace)
    room = await doing(bash(f"{switch} && echo run > b && {COMMIT}"))
    assert "branch was switched" in (await changes_of_run(room)).doubt


async def test_a_new_name_for_the_same_commit_does_not_stop_an_undo(doing, workspace):
    make_two_branches(workspace)
    room = await doing(bash("echo run > b"))
    await room.host.run()
    git(workspace, "switch", "--quiet", "--create", "fix")
    await room.host.call("run.undo")
    assert (workspace / "b").read_text() == "same\n"


async def test_another_rooms_write_is_not_the_runs(pausing, doing, workspace):
    room, finish = await pausing("echo run > made; echo run > both")
    writes = call("write", path="theirs", content="2"), call("edit", path="both", old="n", new="2")
    again = call("edit", path="theirs", old="2", new="3")
    await (await doing([*writes, again])).host.run()
    changed = await finish()
    assert (paths(changed), left(changed)) == (["made"], {"both": "also written by another room"})
    await room.host.call("run.undo")
    assert texts(workspace) == {"theirs": "3", "both": "ru2\n"}


async def test_two_rooms_commands_at_once_cannot_be_told_apart(pausing, doing, workspace):
    room, finish = await pausing("echo run > made")
    other = await doing(bash("echo 2 > theirs"), bash("echo 2 > later"))
    await other.host.run()
    assert "Another room" in (await finish()).doubt
    for each in (room, other):
        assert (await refusal(each.host.call("run.undo"))).reason == "unsure"
    await other.host.run()
    await other.host.call("run.undo")
    assert texts(workspace) == {"made": "run\n", "theirs": "2\n"}


async def test_a_save_during_a_command_is_named_and_redo_brings_it_back(pausing, workspace):
    room, finish = await pausing("echo run > made")
    make_files(workspace, {"mine": "host\n"})
    await finish()
    (workspace / "mine").chmod(0o600)
    assert (await room.host.call("run.undo")).undone.paths == ["made", "mine"]
    await room.host.call("run.redo")
    assert texts(workspace) == {"made": "run\n", "mine": "host\n"}
    assert (workspace / "mine").stat().st_mode & 0o777 == 0o600


async def test_a_deleted_file_comes_back_no_more_readable_than_it_was(doing, workspace):
    (workspace / "own").touch(0o600)
    room = await doing(bash("rm own"))
    await room.host.run()
    await room.host.call("run.undo")
    assert (workspace / "own").stat().st_mode & 0o777 == 0o600


async def test_the_only_copy_of_a_moved_file_is_kept_for_redo(doing, workspace):
    make_files(workspace, {".gitignore": "*.db\n", "data.db": "only\n"})
    room = await doing(bash("mv data.db data.txt && echo x >> data.txt"))
    await room.host.run()
    await room.host.call("run.undo")
    await room.host.call("run.redo")
    assert (workspace / "data.txt").read_text() == "only\nx\n"


@pytest.mark.parametrize(
    "calls",
    [
        bash("mv a.db b && echo x >> b"),
        bash("mv a.db b && sed -i s/^/x/ b"),
        bash("mv a.db old && echo x >> old"),
        bash("mv a.db b", "echo x >> b"),
        bash("mv a.db b", "mv b c && echo x >> c"),
        bash("mv data/deep/b b && echo x >> b"),
        bash("mv .env b && echo x >> b"),
        bash(": > .gitignore", "rm a.db"),
        [call("edit", path=".gitignore", old="*.db", new=""), *bash("echo x >> a.db")],
    ],
)
async def test_a_private_file_that_a_run_uncovers_has_no_lines_in_the_diff(doing, workspace, calls):
    private = dict.fromkeys(["a.db", "data/deep/b", ".env"], "# dear diary\n")
    make_files(workspace, private | {".gitignore": "*.db\ndata/\n", "old": "", "code": ""})
    room = await doing([*calls, *bash("echo shown | tee code made")])
    diff = (await changes_of_run(room)).diff
    assert ("diary" in diff, diff.count("+shown")) == (False, 2)


async def test_ignored_means_what_git_ignores(doing, workspace, tmp_path, monkeypatch):
    make_files(
        tmp_path, {"global": "*.bak\n", "config": f"[core]\nexcludesFile = {tmp_path}/global"}
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    git(tmp_path, "init", "--quiet")
    make_files(tmp_path, {".gitignore": "node_modules/\n*.log\n", ".git/info/exclude": "*.tmp\n"})
    make_files(workspace, {"tracked.log": "", "logs/a.log": ""})
    git(workspace, "add", "--force", "tracked.log")
    command = "mkdir node_modules; echo 1 | tee node_modules/a b.bak c.tmp tracked.log logs/README"
    room = await doing(bash(command), [call("write", path="d.tmp", content="1")])
    changed = await changes_of_run(room)
    assert paths(changed) == ["logs/README", "tracked.log"]
    assert left(changed) == dict.fromkeys(["b.bak", "c.tmp", "node_modules/"], "ignored")
    changed = await changes_of_run(room)
    assert (paths(changed), left(changed)) == ([], {"d.tmp": "ignored"})


async def test_a_link_in_place_of_a_tracked_folder_is_not_followed(doing, workspace, tmp_path):
    make_repository(workspace, {"d/a": "inside\n"})
    make_files(tmp_path, {"outside/a": "elsewhere\n"})
    room = await doing(bash(f"rm -r d; ln -s {tmp_path}/outside d"))
    changed = await changes_of_run(room)
    assert (paths(changed), "elsewhere" in changed.diff) == (["d", "d/a"], False)
    await room.host.call("run.undo")
    assert (workspace / "d/a").read_text() == "inside\n"


async def test_the_hosts_edits_after_a_crash_are_not_the_runs(pausing, workspace):
    make_files(workspace, {"edited": "old\n", "d/deleted": "old\n"})
    room, _ = await pausing("echo run > made")
    journal = room.folder.path / "snapshots/open.json"
    at_the_crash, last_alive = journal.read_bytes(), journal.stat().st_mtime_ns
    room.daemon.stop(close=False)
    await room.task
    journal.write_bytes(at_the_crash)
    os.utime(journal, ns=(last_alive, last_alive))
    make_files(workspace, {"edited": "host\n", "mine": "host\n"})
    (workspace / "d/deleted").unlink()
    await room.start()
    changed = await room.host.next("run.changed")
    assert (paths(changed), "host\n" in changed.diff) == (["made"], False)
    await room.host.call("run.undo")
    assert texts(workspace) == {"edited": "host\n", "mine": "host\n"}


async def test_a_write_outside_the_workspace_is_named(open_room, workspace, tmp_path, monkeypatch):
    def replace_while_the_host_works(*arguments, **options):
        (workspace / "mine").write_text("host\n")
        replace_file(*arguments, **options)

    replace_file, outside = writing.replace_file, str(tmp_path / "elsewhere/a")
    monkeypatch.setattr(writing, "replace_file", replace_while_the_host_works)
    room = await open_room(model=[[call("write", path=outside, content="1")], ["Done."]])
    await room.host.prompt()
    await room.host.answer()
    changed = await room.host.next("run.changed")
    assert (paths(changed), left(changed)) == ([], {outside: "outside the workspace"})


async def test_a_file_that_stays_private_though_not_ignored_is_in_no_diff(doing, workspace, home):
    make_files(workspace, {"dump.sql": "dear diary\n"})
    with ProjectFile(home, workspace).changing() as project:
        project.kept_private.add("dump.sql")
    changed = await changes_of_run(await doing(bash("echo x >> dump.sql")))
    assert (changed.diff, left(changed)) == ("", {"dump.sql": "ignored"})


async def test_a_save_in_the_middle_of_an_undo_leaves_nothing_half_undone(
    doing, workspace, monkeypatch
):
    def replace_as_the_host_saves(real, *arguments, **options):
        (workspace / "c").write_text("host\n")
        replace_entry(real, *arguments, **options)

    make_files(workspace, {"b": "old\n", "c": "old\n"})
    room = await doing(bash("echo run | tee a b c"))
    await room.host.run()
    replace_entry = restore.replace_entry
    monkeypatch.setattr(restore, "replace_entry", replace_as_the_host_saves)
    assert "also changed c." in (await refusal(room.host.call("run.undo"))).message
    assert texts(workspace) == {"a": "run\n", "b": "run\n", "c": "host\n"}


async def test_undo_says_so_if_the_workspace_has_been_renamed(doing, workspace):
    room = await doing(bash("touch made"))
    await room.host.run()
    workspace.rename(workspace.with_name("moved"))
    assert "no longer at" in (await refusal(room.host.call("run.undo"))).message
