"""hostd as a child process that waits for a word before each step that can change the disk.

So the simulation can save a file, or send SIGKILL, between any two of those steps.
"""

import asyncio
import multiprocessing
import os
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from moothall.checkpoint.rate_limits import Rates
from moothall_hostd.app import Daemon
from moothall_hostd.config import RoomConfig
from moothall_hostd.models.switch import ModelChoice
from moothall_hostd.room.types import RoomOptions
from moothall_hostd.sandbox.choice import choose_sandbox
from moothall_hostd.storage.log import Log
from moothall_hostd.storage.room_folder import RoomFolder
from moothall_hostd.workspace import replace
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.undo import restore
from simulation.files.guards import GUARDS

_AUDITED = {"os.rename", "os.remove", "os.symlink", "os.mkdir", "os.rmdir", "subprocess.Popen"}
# The fork server imports these once, so that a restart costs milliseconds.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        "moothall_hostd.app",
        "moothall_hostd.models.providers.exchange",
        "pydantic_ai.models.openai",
        "openai.resources.chat.completions",
        "openai.resources.responses.responses",
        "genai_prices.data",
    ]
)


@dataclass(frozen=True)
class Setup:
    """What each start of one room is given."""

    home: Path
    workspace: Path
    room: str
    relay: str
    model: str
    sandbox: str
    without: str = ""
    """A guard to take out."""


class Hostd:
    """One life of the process. `before_step` is given each step and any path, while hostd waits."""

    def __init__(self, setup, before_step):
        self._loop, self._before_step = asyncio.get_running_loop(), before_step
        self.link, self.ended = self._loop.create_future(), self._loop.create_future()
        self.was_killed = False
        self._pipe, theirs = _PROCESSES.Pipe()
        self._process = _PROCESSES.Process(target=_serve, args=(setup, dict(os.environ), theirs))
        self._process.start()
        theirs.close()
        self._loop.add_reader(self._pipe, self._hear)
        self._loop.add_reader(self._process.sentinel, self._end)

    def kill(self):
        self.was_killed = True
        self._process.kill()

    def _hear(self):
        try:
            step, detail = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._loop.remove_reader(self._pipe)
            return
        if step == "ready":
            self.link.set_result(detail)
        else:
            self._before_step(step, detail)
        if not self.was_killed:
            self._pipe.send(None)

    def _end(self):
        self._loop.remove_reader(self._pipe)
        self._loop.remove_reader(self._process.sentinel)
        self._process.join()
        self._pipe.close()
        self.ended.set_result(self._process.exitcode)


def _serve(setup, environment, pipe):
    os.environ.clear()
    os.environ.update(environment)
    os.set_inheritable(pipe.fileno(), False)
    if setup.without:
        GUARDS[setup.without]().start()
    config = RoomConfig(
        workspace=Workspace(setup.workspace, setup.home, ()),
        model=ModelChoice.of("openai:scripted", setup.model),
        sandbox=choose_sandbox(setup.sandbox, setup.workspace, setup.home),
        host_name="hana",
        relay=setup.relay,
        relay_token=str,
        options=RoomOptions(admission="open", threads="open"),
        rates=Rates(identity=100_000),
    )
    daemon = Daemon(RoomFolder.open(setup.home, setup.room), config)
    steps = _Steps(pipe, setup.workspace)
    steps.watch()
    asyncio.run(daemon.run(lambda event: steps.tell("ready", event.room_ready.link)))


class _Steps:
    """Names each step to the parent, in hostd's process."""

    def __init__(self, pipe, workspace):
        self._pipe, self._workspace, self._lock = pipe, workspace, threading.RLock()

    def tell(self, step, detail=""):
        with self._lock:
            try:
                self._pipe.send((step, detail))
                self._pipe.recv()
            except (EOFError, ConnectionError):
                # The test has gone, and nobody else would end this process.
                os._exit(1)

    def watch(self):
        sys.addaudithook(self._audit)
        self._around(restore, "replace_entry", "replace", self._path_of)
        self._around(replace, "_swap", "swap")
        self._around(Log, "append", "log")

    def _audit(self, event, arguments):
        if event in _AUDITED or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            self.tell("disk")

    def _path_of(self, real, *_):
        return str(real.relative_to(self._workspace))

    def _around(self, owner, name, step, detail=lambda *_: ""):
        real = getattr(owner, name)

        def stepping(*given, **named):
            self.tell(f"before {step}", detail(*given))
            real(*given, **named)
            self.tell(f"after {step}")

        setattr(owner, name, stepping)
