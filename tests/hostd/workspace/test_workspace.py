"""The workspace as a package of a repository, and as a folder that people rename."""

from moothall.v1 import events_pb2 as ev
from support.models.scripted import call
from support.repositories import make_files, make_repository


async def test_a_search_in_a_package_leaves_out_what_the_repository_ignores(
    open_room, tmp_path, workspace
):
    make_repository(tmp_path, {".gitignore": "/home\n", "app/kept.log": "needle\n"})
    make_files(tmp_path, {".gitignore": "/home\nnode_modules\n*.log\n"})
    make_files(workspace, dict.fromkeys(["node_modules/a/a.js", "b.log", "c.js"], "needle\n"))
    room = await open_room(model=[call("grep", pattern="needle"), call("glob", pattern="*")])
    await room.host.run()
    found, listed = (each.output for each in room.host.seen("tool.finished"))
    assert found == "c.js:1: needle\nkept.log:1: needle"
    assert listed == "c.js\nkept.log"
    assert (await room.host.call("file.find", query="js")).paths == ["c.js"]


async def test_a_renamed_workspace_is_an_error_and_is_not_made_again(open_room, workspace):
    calls = [call("write", path="a/new.py", content="x"), call("bash", command="touch made")]
    room = await open_room(mode="auto", model=calls)
    workspace.rename(workspace.with_name("renamed"))
    await room.host.run()
    for result in room.host.seen("tool.finished"):
        assert "has been moved or deleted" in result.output
    assert len(room.host.seen("tool.finished")) == 2
    assert not workspace.exists()


async def test_a_glob_with_a_backward_range_is_that_calls_error(open_room):
    room = await open_room(model=[call("glob", pattern="[a-Z]*.py")])
    assert (await room.host.run()).outcome == ev.RUN_OUTCOME_COMPLETED
    assert "The pattern is not a glob" in room.host.seen("tool.finished")[0].output
