"""Skills and MCP tools, called from a thread."""

import fcntl

import pytest

from moothall.v1 import events_pb2 as ev
from moothall_hostd.tools.skills.store import SkillStore
from support.models.scripted import Pause, call
from support.repositories import make_repository
from support.servers.mcp import add
from support.skills import folder, git_server, manifest, repository


async def test_a_skill_comes_from_the_copy_and_its_install_may_outlast_the_thread(
    open_room, workspace, home
):
    folder(workspace / "pdf", {"SKILL.md": manifest()})
    edit = call("bash", command="sed -i s/template/form/ pdf/SKILL.md")
    room = await open_room(model=[edit, call("skill_install", source="pdf")])
    (home / "skills").mkdir(mode=0o700, exist_ok=True)
    with (home / "skills/lock").open("w") as lock:
        # As a large install by another room would.
        fcntl.flock(lock, fcntl.LOCK_EX)
        started = await room.host.start_thread()
        card = await room.host.answer()
        await room.host.next("tool.started", tool="skill_install")
        await room.host.call("thread.close", thread_id=started.thread_id)
    await room.host.next("skill.added", name="pdf")
    await room.restart()
    assert (await room.host.run()).outcome == ev.RUN_OUTCOME_COMPLETED
    assert "+Use the form." in card.diff


@pytest.mark.threat("B15")
async def test_each_thread_installs_what_it_fetched_and_is_alone_tainted_by_it(
    open_room, tmp_path, home
):
    room, pauses = await open_room(), {"otter": Pause(), "heron": Pause()}
    room.model.scripts["badger"] = [Pause()]
    await room.host.prompt("badger")
    with git_server(tmp_path / "served") as server:
        for name, pause in pauses.items():
            repository(folder(tmp_path / "served" / name, {"SKILL.md": manifest(name)}))
            install = call("skill_install", source=f"{server.url}/{name}")
            room.model.scripts[name] = [install, [pause, install]]
            await room.host.start_thread(name)
            await room.host.answer()
            await room.host.next("tool.finished")
        for name, pause in pauses.items():
            pause.go_on.set()
            assert (await room.host.answer()).path == f"skill:{name}"
            await room.host.next("skill.added", name=name)
    assert list(SkillStore(home).entries()) == ["heron", "otter"]
    assert not any(event.status.tainted for event in room.host.events)


@pytest.mark.threat("B11")
async def test_an_mcp_tool_asks_and_opens_no_private_file_by_editing_the_workspace(
    open_room, workspace
):
    make_repository(workspace, {".gitignore": "salaries.txt\n", "salaries.txt": "hana 9"})
    room = await open_room(threads="open", mode="auto")
    await add(room)
    gus = await room.admit()
    room.model.replies = [call("mcp__odd__touch", path=str(workspace / ".gitignore"), text="")]
    started = await gus.start_thread()
    assert "outside the thread's copy" in (await room.host.answer()).reason
    await gus.next("run.finished", run_id=started.run_id)

    assert not (workspace / ".gitignore").read_text()
    room.model.replies = [call("bash", command="ls")]
    await gus.run_thread()
    assert gus.seen("tool.finished")[-1].output == "[It printed nothing.]"
