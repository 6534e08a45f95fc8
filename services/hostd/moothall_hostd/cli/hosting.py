"""What `moothall hostd` does: from flags to a running room, and back to an exit status."""

import asyncio
import shutil
import signal
import sys
from dataclasses import replace
from functools import partial
from json import loads
from pathlib import Path

from moothall.cancellation import forever, race
from moothall.cli import stdin
from moothall.cli.process import STOP_SIGNALS
from moothall.cli.prompt import Reply
from moothall.cli.text import write_line
from moothall.errors import Invalid, MoothallError
from moothall.link import link_warnings
from moothall.state.home import moothall_home
from moothall.transport.envelope import event_json
from moothall.v1.events_pb2 import Event
from moothall_hostd.app import Daemon
from moothall_hostd.cli.login import check_with_provider, storable_address
from moothall_hostd.config import RoomConfig, absolute
from moothall_hostd.flags import RoomFlags
from moothall_hostd.models.acp.agent import PROVIDER
from moothall_hostd.models.remote_model import nobody, provider_named
from moothall_hostd.models.switch import ModelChoice
from moothall_hostd.redaction.credentials import changing_credentials
from moothall_hostd.storage.room_folder import RoomFolder


class _ClientQuestions:
    """Asks the client that started hostd. A typed key comes by this pipe and no other way."""

    store_key = False

    def ask(self, question: str, *, hidden: bool) -> str:
        write_line({"ask": {"question": question, "hidden": hidden}})
        with open(0, "rb", buffering=0, closefd=False) as tether:
            line = tether.readline()
        if not line.endswith(b"\n"):
            sys.exit()  # The client has gone, so there is nobody to open a room for.
        reply = Reply(**loads(line))
        self.store_key = reply.store
        return reply.text


async def run_room(flags: RoomFlags, *, json: bool, hide_link: bool, tethered: bool) -> None:
    home = moothall_home()
    folder = RoomFolder.left_open(home) if flags.reopen and flags.resume is None else None
    if flags.resume is not None:
        folder = RoomFolder.open(home, flags.resume)
    flags = _with_agent(flags).resuming(folder.flags if folder else RoomFlags())
    flags, questions = _with_absolute_paths(flags), _ClientQuestions()
    config = RoomConfig.from_flags(flags, home, questions.ask if tethered else nobody)
    if questions.store_key:
        _store_key(config.model, home)
    folder, is_new = folder or RoomFolder.create(home), folder is None

    def announce(ready: Event) -> None:
        nonlocal is_new
        folder.flags = replace(flags, workspace=config.workspace.root, model=config.model.spec)
        folder.save()
        is_new = False
        if hide_link:
            ready.room_ready.link = ready.room_ready.link.partition("#")[0] + "#[hidden]"
        if json:
            write_line(event_json(ready))
        else:
            _print_ready(ready)

    try:
        with folder.locked():
            daemon = Daemon(folder, config)
            for number in STOP_SIGNALS:
                # A supervisor's SIGTERM is a restart, which guests wait out.
                stop = partial(daemon.stop, close=number != signal.SIGTERM)
                asyncio.get_running_loop().add_signal_handler(number, stop)
            await race(daemon.run(announce), _close_when_let_go(daemon) if tethered else forever())
    except (MoothallError, OSError):
        if is_new:
            shutil.rmtree(folder.path)
        raise


def _with_agent(flags: RoomFlags) -> RoomFlags:
    """An agent stands where a model does, so it is remembered, shown and changed as one."""
    if flags.agent is None:
        return flags
    if flags.model:
        raise Invalid("--agent chooses its own model, so it cannot go with --model. Drop one.")
    return replace(flags, model=f"{PROVIDER}:{flags.agent.strip().lower()}")


def _with_absolute_paths(flags: RoomFlags) -> RoomFlags:
    """The room may be resumed from another folder."""
    return replace(
        flags,
        config=flags.config and absolute(flags.config),
        sandbox_read=flags.sandbox_read and [str(absolute(each)) for each in flags.sandbox_read],
        tls_cert=flags.tls_cert and absolute(flags.tls_cert),
        tls_key=flags.tls_key and absolute(flags.tls_key),
    )


def _store_key(choice: ModelChoice, home: Path) -> None:
    provider = provider_named(choice.spec.partition(":")[0])
    address = storable_address(provider, choice.base_url)
    check_with_provider(provider, address, choice.model.key)
    with changing_credentials(home) as keys:
        keys[provider.name, address] = choice.model.key


async def _close_when_let_go(daemon: Daemon) -> None:
    async for _ in stdin.lines():
        pass
    daemon.stop(close=True)
    await forever()


def _print_ready(event: Event) -> None:
    ready = event.room_ready
    warnings = link_warnings(ready.link, ready.open_admission)
    warnings += filter(None, [ready.sandbox_warning])
    lines = [f"Link: {ready.link}", *warnings, f"Host it: moothall attach {ready.room}"]
    print(*lines, sep="\n", flush=True)
