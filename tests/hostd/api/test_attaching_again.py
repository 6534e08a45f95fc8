"""A host's program attaches again after a restart."""

import tempfile
from pathlib import Path

from support.rooms import OpenRoom, refusal


async def test_a_new_client_does_not_wait_out_the_backoff_of_an_old_one(stack, workspace, clock):
    # Short, since a socket with a long path is put in a new place at each start.
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
    room = await OpenRoom(stack, home, workspace, clock).open()
    room.daemon.stop(close=False)
    await room.task
    (room.folder.path / "token").write_text("as a kill leaves it")
    assert (await refusal(room.host.call("thread.list"))).reason == "unreachable"

    await room.start()
    assert not (await room.host.call("thread.list")).threads
