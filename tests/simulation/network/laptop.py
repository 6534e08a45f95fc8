"""The host's machine: the real `Daemon`, started again whenever it stops."""

import asyncio
import itertools
import shutil
from contextlib import asynccontextmanager
from dataclasses import replace

from moothall.checkpoint.caller import Origin
from moothall.client.host import TOKEN_NAME
from moothall.errors import MoothallError
from moothall.sealed.identity import RoomIdentity
from moothall.state.home import private_folder
from moothall_hostd.app import Daemon
from moothall_hostd.config import RoomConfig
from moothall_hostd.models.switch import ModelChoice
from moothall_hostd.room.types import PolicySettings, RoomOptions
from moothall_hostd.sandbox.choice import choose_sandbox
from moothall_hostd.storage.log import Log
from moothall_hostd.storage.room_folder import RoomFolder
from moothall_hostd.workspace.paths import Workspace
from simulation.network.agent import Agent
from simulation.network.relays import URL
from simulation.network.timeline import Machine

MOMENTS = {
    "at any time": 1,
    "after a commit": 1,
    "mid-stream": 1,
    "with a card open": 2,
    "during a tool": 3,
}
"""When hostd may end. Those that come seldom are waited for more often."""
ENDINGS = ("stopped", "crashed", "lost power")


class Laptop:
    def __init__(self, root, wire, clock):
        self._root, self._wire, self._clock = root, wire, clock
        self._chance, self._story = chance, story = wire.chance, wire.story
        self.workspace = root / "app"
        self.workspace.mkdir()
        self.agent = Agent(chance, story, self.moment)
        self.options = RoomOptions(
            prompts=chance.choice(("open", "open", "review")),
            admission=chance.choice(("approve", "approve", "open")),
            approval_seconds=15,
        )
        self.mode = chance.choice(("ask", "auto"))
        self.identity = RoomIdentity(chance.randbytes(32))
        self._homes = itertools.count()
        self.folder = self._new_folder()
        Log.create(self.folder.log, self.identity)
        self.up = asyncio.Event()
        self.machine = self.checkpoint = self.origin = self._daemon = None
        self.doom = None
        """The moment at which hostd is to end next."""

    async def run(self, watch):
        while True:
            home = self.folder.path.parents[1]
            config = RoomConfig(
                workspace=Workspace(self.workspace, home, ()),
                model=ModelChoice(self.agent.name, None, self.agent, context_tokens=10**7),
                sandbox=choose_sandbox("none", self.workspace, home),
                relay=URL,
                host_name="hana",
                options=replace(self.options, flag_policy=PolicySettings(self.mode)),
            )
            self.machine, self._daemon = (
                Machine("hostd"),
                Daemon(self.folder, config, self._clock),
            )
            await asyncio.wait([self.machine.start(self._live(watch))])
            self.up.clear()
            self.machine.kill()
            await asyncio.sleep(self._chance.expovariate(1 / 2))

    @asynccontextmanager
    async def serve_grpc(self, checkpoint, *_, **__):
        """In place of hostd's socket. The host's calls go straight to the checkpoint."""
        self.checkpoint = checkpoint
        self.origin = Origin("grpc", "local", token=(self.folder.path / TOKEN_NAME).read_text())
        yield None

    def moment(self, name):
        if name == self.doom and self.up.is_set():
            self.doom = None
            asyncio.get_running_loop().call_soon(self._end, name)

    async def _live(self, watch):
        def on_ready(_):
            self.up.set()
            self.machine.start(watch())

        try:
            await self._daemon.run(on_ready)
        except MoothallError as error:
            if self.up.is_set():
                raise
            self._story.count("hostd could not reach the relay at its start", error.reason)

    def _end(self, moment):
        if not self.up.is_set():
            return
        how = self._chance.choice(ENDINGS)
        self._story.count(f"hostd {how} {moment}")
        if how == "stopped":
            self._daemon.stop(close=False)
            return
        # The next life gets the log's files as they are now. The old one unwinds in its own copy.
        self.up.clear()
        survivor = self._new_folder()
        for suffix in ("", "-wal", "-last"):
            shutil.copy(f"{self.folder.log}{suffix}", survivor.path)
        self.folder = survivor
        self._wire.unplug(self.machine, silently=how == "lost power")
        self.machine.kill()

    def _new_folder(self):
        path = private_folder(self._root / f"home{next(self._homes)}", "rooms", self.identity.room)
        return RoomFolder(path, self.identity)
