"""The spare copy of a large project, through a room."""

import asyncio

from moothall_hostd.runtime import thread_copies
from support.models.scripted import call
from support.repositories import make_repository
from support.rooms import PATIENCE


async def spare_file(room):
    """No event says when the spare is ready."""
    async with asyncio.timeout(PATIENCE):
        while True:
            for git_folder in room.folder.path.glob("copies/threads/spare-*/tree/.git"):
                return git_folder.with_name("a.py")
            await asyncio.sleep(0.02)


async def test_a_room_with_a_guest_has_a_spare_ready_for_each_thread(
    open_room, workspace, monkeypatch
):
    monkeypatch.setattr(thread_copies, "SPARE_COPY_FROM", 1)
    make_repository(workspace, {"a.py": "old"})
    room = await open_room()
    gus = await room.admit()
    await room.restart()

    for _ in range(2):
        inode = (await spare_file(room)).stat().st_ino
        room.model.replies = [call("write", path="b.py", content="")]
        thread_id = await gus.run_thread()
        taken = room.folder.path / "copies/threads" / thread_id / "tree/a.py"
        assert taken.stat().st_ino == inode
