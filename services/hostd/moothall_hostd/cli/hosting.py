"""`moothall hostd`: from flags to a running room, with a relay of its own if it needs one."""

import asyncio
import re
import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict, replace
from functools import partial
from json import loads
from pathlib import Path
from typing import Any

from moothall.address import Address
from moothall.cancellation import forever, race
from moothall.cli import stdin
from moothall.cli.process import STOP_SIGNALS
from moothall.cli.text import write_line
from moothall.errors import Invalid, MoothallError
from moothall.link import link_warnings, relay_url
from moothall.server.serving import Tls
from moothall.state.environment import login_name, read_variable
from moothall.state.home import moothall_home
from moothall.team.membership import Membership
from moothall.transport.envelope import event_json
from moothall.v1.events_pb2 import Event
from moothall_hostd.app import Daemon, HostSettings, Listeners
from moothall_hostd.cli.login import check_with_provider, storable_address
from moothall_hostd.config_file import read_config
from moothall_hostd.flags import RoomFlags
from moothall_hostd.models.acp.agent import PROVIDER
from moothall_hostd.models.remote_model import Ask, default_model, nobody, provider_named
from moothall_hostd.models.switch import ModelChoice
from moothall_hostd.own_relay import OwnRelay, check_relay_flags
from moothall_hostd.redaction.credentials import changing_credentials
from moothall_hostd.room.policy_settings import PolicySettings
from moothall_hostd.room.types import RoomOptions
from moothall_hostd.sandbox.choice import choose_sandbox
from moothall_hostd.storage.room_folder import RoomFolder
from moothall_hostd.tools.mcp.store import ServerStore
from moothall_hostd.workspace.paths import Workspace

# Settings that only make sense together are remembered, and replaced, together.
_REMEMBERED = (
    ("workspace",),
    ("model", "base_url"),
    ("relay", "lan", "public_url"),
    ("prompts",),
    ("admission",),
    ("gateway",),
    ("private",),
    ("team_viewers",),
    ("approval_minutes",),
    ("name",),
    ("context_tokens",),
    ("protect",),
    ("sandbox",),
    ("sandbox_with",),
    ("sandbox_read",),
    ("config",),
)
_RELAY_DETAILS = ("port", "tls_cert", "tls_key", "trusted_proxy")
_RELAY_TOKEN = "MOOTHALL_RELAY_TOKEN"


class _ClientQuestions:
    """Asks the client that started hostd. A typed key comes by this pipe and no other way."""

    store_key = False

    def ask(self, question: str, *, hidden: bool) -> str:
        write_line({"ask": {"question": question, "hidden": hidden}})
        with open(0, "rb", buffering=0, closefd=False) as tether:
            line = tether.readline()
        if not line.endswith(b"\n"):
            sys.exit()  # The client has gone, so there is nobody to open a room for.
        reply = loads(line)
        self.store_key = reply["store"]
        return str(reply["text"])


async def run_room(flags: RoomFlags, *, json: bool, hide_link: bool, tethered: bool) -> None:
    home = moothall_home()
    folder = RoomFolder.left_open(home) if flags.reopen and flags.resume is None else None
    if flags.resume is not None:
        folder = RoomFolder.open(home, flags.resume)
    flags = _with_saved(_with_agent(flags), folder.settings if folder else {})
    check_relay_flags(flags)
    own_relay = None if flags.relay else OwnRelay.from_flags(flags)
    questions = _ClientQuestions()
    ask: Ask = questions.ask if tethered else nobody
    flags = replace(flags, model=flags.model or _default_model(flags, ask))
    settings = _settings(flags, home, ask)
    if questions.store_key:
        _store_key(settings.model, home)
    folder, is_new = folder or RoomFolder.create(home), folder is None

    def announce(ready: Event) -> None:
        nonlocal is_new
        given = asdict(flags) | {
            "workspace": str(settings.workspace.root),
            "config": flags.config and str(_absolute(flags.config)),
            "sandbox_read": flags.sandbox_read and [str(_absolute(x)) for x in flags.sandbox_read],
            "tls_cert": flags.tls_cert and str(flags.tls_cert),
            "tls_key": flags.tls_key and str(flags.tls_key),
        }
        groups = (*_REMEMBERED, *_relay_details(flags))
        folder.settings |= dict.fromkeys(_RELAY_DETAILS)
        folder.settings |= {name: given[name] for group in groups for name in group}
        folder.save()
        is_new = False
        if hide_link:
            ready.room_ready.link = ready.room_ready.link.partition("#")[0] + "#[hidden]"
        if json:
            write_line(event_json(ready))
        else:
            _print_ready(ready)

    try:
        async with AsyncExitStack() as stack:
            stack.enter_context(folder.locked())
            if own_relay:
                settings = replace(settings, relay=await own_relay.start(stack, folder))
            daemon = Daemon(folder, settings)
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


def _relay_details(flags: RoomFlags) -> list[tuple[str, ...]]:
    """More settings to remember, of those that apply to the room's kind of relay."""
    groups: list[tuple[str, ...]] = [] if flags.relay else [("port",)]
    if flags.lan:
        groups.append(("tls_cert", "tls_key"))
    if flags.public_url:
        groups.append(("trusted_proxy",))
    return groups


def _filled(flags: RoomFlags, saved: dict[str, Any], groups: Iterable[Sequence[str]]) -> RoomFlags:
    for group in groups:
        if all(getattr(flags, name) is None for name in group):
            flags = replace(flags, **{name: saved.get(name) for name in group})
    return flags


def _with_saved(flags: RoomFlags, saved: dict[str, Any]) -> RoomFlags:
    flags = _filled(flags, saved, _REMEMBERED)
    flags = _filled(flags, saved, _relay_details(flags))
    if flags.tls_cert and flags.tls_key:
        flags = replace(flags, tls_cert=_absolute(flags.tls_cert), tls_key=_absolute(flags.tls_key))
    if flags.protect:
        # A file must not be opened to guests because another was shut.
        flags = replace(flags, protect=sorted({*flags.protect, *(saved.get("protect") or ())}))
    # A new address for the same model needs no --model.
    return replace(flags, model=flags.model or saved.get("model"))


def _default_model(flags: RoomFlags, ask: Ask) -> str:
    if flags.base_url:
        raise Invalid("--base-url needs --model, such as --model openai:qwen3.")
    return default_model(ask)


def _store_key(choice: ModelChoice, home: Path) -> None:
    provider = provider_named(choice.spec.partition(":")[0])
    address = storable_address(provider, choice.base_url)
    check_with_provider(provider, address, choice.model.key)
    with changing_credentials(home) as keys:
        keys[provider.name, address] = choice.model.key


def _settings(flags: RoomFlags, home: Path, ask: Ask) -> HostSettings:
    membership = Membership.find(home)
    name = (flags.name or (membership.name if membership else login_name())).strip()
    if not (0 < len(name) <= 64 and name.isprintable()):
        raise Invalid("--name must be plain text of 1 to 64 characters.")
    root = Workspace(Path(flags.workspace or "."), home).root
    config_file = _absolute(flags.config) if flags.config else None
    config = read_config(home, config_file, root)
    ServerStore(home, root).read()
    wishes = PolicySettings(flags.mode or "", flags.allow or (), flags.deny or ())
    protect = [*config.protect, *(flags.protect or ())]
    shut = [_absolute(path) for path in (config_file, flags.tls_key) if path]
    readable = [_absolute(path) for path in (*config.sandbox_read, *(flags.sandbox_read or ()))]
    model = ModelChoice.of(flags.model or "", flags.base_url, ask)
    return HostSettings(
        workspace=Workspace(root, home, protect, shut),
        model=replace(model, context_tokens=flags.context_tokens),
        sandbox=choose_sandbox(flags.sandbox_with or config.sandbox_with, root, home, readable),
        flags=wishes,
        config=config.wishes,
        relay=relay_url(flags.relay) if flags.relay else "",
        relay_token=_relay_token(flags),
        name=name,
        membership=membership,
        terms=RoomOptions(
            prompts=flags.prompts or RoomOptions.prompts,
            admission=flags.admission or RoomOptions.admission,
            approval_seconds=60 * (flags.approval_minutes or 0) or RoomOptions.approval_seconds,
            sandbox=flags.sandbox or config.sandbox,
            gateway=relay_url(flags.gateway, "gateway") if flags.gateway else "",
            private=bool(flags.private),
            team_viewers=flags.team_viewers or RoomOptions.team_viewers,
        ),
        listeners=Listeners(
            http=Address.parse(flags.http, "--http") if flags.http else None,
            grpc=Address.parse(flags.grpc, "--grpc") if flags.grpc else None,
            tls=Tls.from_flags(flags.tls_cert, flags.tls_key),
        ),
    )


def _absolute(path: Path | str) -> Path:
    return Path(path).expanduser().absolute()


def _relay_token(flags: RoomFlags) -> Callable[[], str]:
    given = (flags.relay_token or "").strip()
    follows_variable = given == read_variable(_RELAY_TOKEN)

    def current() -> str:
        token = read_variable(_RELAY_TOKEN) if follows_variable else given
        if not re.fullmatch(r"[\w.-]*", token, re.ASCII):
            raise Invalid("--relay-token holds characters that no token has. Paste it again.")
        return token

    return current if flags.relay else lambda: ""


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
