"""hostd as a child of the benchmark: the real daemon, with the script as its model.

It prints each room's link, as one line of JSON, when all are open.
"""

import argparse
import asyncio
import json
import time
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from bench.speed.script import Script
from moothall.checkpoint.rate_limits import Rates
from moothall.cli import process
from moothall.state.home import moothall_home
from moothall.v1 import events_pb2 as ev
from moothall_hostd.app import Daemon
from moothall_hostd.config import RoomConfig
from moothall_hostd.models.switch import ModelChoice
from moothall_hostd.room.types import AGENT, RoomOptions, timestamp
from moothall_hostd.sandbox.choice import choose_sandbox
from moothall_hostd.storage.log import Log
from moothall_hostd.storage.room_folder import RoomFolder
from moothall_hostd.workspace.paths import Workspace

LIFTED = 10_000_000


def stored_text(index: int) -> str:
    return f"{index:06d} {sha256(str(index).encode()).hexdigest()}"


def _folder(messages: int) -> RoomFolder:
    folder, at = RoomFolder.create(moothall_home()), timestamp(time.time())
    opened = ev.RoomOpened(host_name="hana", workspace="work", model=Script.name)
    finished = (ev.MessageFinished(text=stored_text(index)) for index in range(messages))
    events = [ev.Event(at=at, actor=AGENT, message_finished=each) for each in finished]
    with closing(Log(folder.log, folder.identity)) as log:
        log.append([ev.Event(at=at, room_opened=opened), *events])
    return folder


async def _host(relay: str, rooms: int, messages: int) -> None:
    home = moothall_home()
    workspace = Workspace(Path(), home)
    config = RoomConfig(
        workspace=workspace,
        model=ModelChoice(Script.name, None, Script()),
        sandbox=choose_sandbox("auto", workspace.root, home),
        relay=relay,
        host_name="hana",
        options=RoomOptions(admission="open"),
        rates=Rates(address=LIFTED, identity=LIFTED),
    )
    ready, links = asyncio.Queue[ev.Event](), []
    async with asyncio.TaskGroup() as tasks:
        for _ in range(rooms):
            tasks.create_task(Daemon(_folder(messages), config).run(ready.put_nowait))
            links.append((await ready.get()).room_ready.link)
        print(json.dumps(links), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("relay")
    parser.add_argument("rooms", type=int)
    parser.add_argument("messages", type=int)
    process.run(_host(**vars(parser.parse_args())), json=False)
