"""Starts a room, runs it, and stops it in order."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from prometheus_client import CollectorRegistry

from moothall.address import Address
from moothall.cancellation import race
from moothall.checkpoint.audit_log import audit_file
from moothall.checkpoint.rate_limits import Rates
from moothall.checkpoint.steps import Checkpoint
from moothall.checkpoint.tokens import Tokens
from moothall.client.host import TOKEN_NAME
from moothall.client.room import ROOM
from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.errors import Conflict, Internal, Invalid, MoothallError
from moothall.server.serving import MAX_SOCKET_PATH_BYTES, Tls, new_registry, serve_grpc
from moothall.state.home import SOCKET_NAME
from moothall.state.token_file import TokenFile
from moothall.team.device import Device
from moothall.team.membership import Membership
from moothall.v1 import events_pb2 as ev
from moothall_hostd.api.handlers.budgets import BudgetHandlers
from moothall_hostd.api.handlers.cards import CardHandlers
from moothall_hostd.api.handlers.composing import ComposingHandlers
from moothall_hostd.api.handlers.mcp_servers import McpHandlers
from moothall_hostd.api.handlers.outside.briefings import BriefingHandlers
from moothall_hostd.api.handlers.outside.imports import ImportHandlers
from moothall_hostd.api.handlers.outside.passes import PassHandlers
from moothall_hostd.api.handlers.outside.remote_agents import RemoteAgentHandlers
from moothall_hostd.api.handlers.outside.tasks import TaskHandlers
from moothall_hostd.api.handlers.people import PeopleHandlers
from moothall_hostd.api.handlers.private_files import PrivateFileHandlers
from moothall_hostd.api.handlers.prompts import PromptHandlers
from moothall_hostd.api.handlers.records import RecordHandlers
from moothall_hostd.api.handlers.settings import SettingsHandlers
from moothall_hostd.api.handlers.skills import SkillHandlers
from moothall_hostd.api.handlers.undo import UndoHandlers
from moothall_hostd.api.handlers.watching import WatchHandlers
from moothall_hostd.api.links import Links
from moothall_hostd.api.relay.uplink import Uplink
from moothall_hostd.api.roles import ROLES
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.metrics import RoomMetrics
from moothall_hostd.models.acp.agent import AcpEnvironment
from moothall_hostd.models.remote_model import known_keys
from moothall_hostd.models.switch import ModelChoice, ModelSwitch
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.redaction.sources import learn_environment
from moothall_hostd.room.policy_settings import PolicySettings
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.room.types import HOST, RoomOptions
from moothall_hostd.runtime.briefing_writer import BriefingWriter
from moothall_hostd.runtime.runner import Runner
from moothall_hostd.runtime.tool_calls import ToolCalls
from moothall_hostd.runtime.undo_recorder import UndoRecorder
from moothall_hostd.sandbox.confinement import Sandbox
from moothall_hostd.storage.log import Log
from moothall_hostd.storage.room_folder import RoomFolder
from moothall_hostd.storage.verify import verify
from moothall_hostd.team.asker import Asker
from moothall_hostd.team.conflicts import Conflicts
from moothall_hostd.team.team_connection import TeamConnection
from moothall_hostd.tools.a2a.tokens import AgentTokens
from moothall_hostd.tools.a2a.tool import AskingAgents, Signer
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.mcp.running import Servers
from moothall_hostd.tools.mcp.store import ServerStore
from moothall_hostd.tools.registry import ToolRegistry
from moothall_hostd.tools.skills.store import SkillStore
from moothall_hostd.tools.skills.tools import SkillTools
from moothall_hostd.workspace.host_paths import HostPaths
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.undo.store import Store


@dataclass(frozen=True)
class Listeners:
    """The ways in for the host, besides the Unix socket."""

    http: Address | None = None
    grpc: Address | None = None
    tls: Tls | None = None

    def __post_init__(self) -> None:
        if self.grpc and not self.may_carry_token(self.grpc):
            raise Invalid(
                f"gRPC on {self.grpc} would carry the host's token in the clear. "
                "Give --tls-cert and --tls-key, or use a loopback address."
            )

    def may_carry_token(self, address: Address) -> bool:
        return address.is_loopback or self.tls is not None


@dataclass(frozen=True)
class HostSettings:
    workspace: Workspace
    model: ModelChoice
    sandbox: Sandbox
    relay: str
    name: str
    terms: RoomOptions = field(default_factory=RoomOptions)
    listeners: Listeners = field(default_factory=Listeners)
    rates: Rates = field(default_factory=lambda: Rates(by_role={HOST: 60_000}))
    relay_token: Callable[[], str] = lambda: ""
    """Asked each time, since a mounted secret can be replaced."""
    flags: PolicySettings = field(default_factory=PolicySettings)
    config: PolicySettings = field(default_factory=PolicySettings)
    membership: Membership | None = None


class Daemon:
    def __init__(
        self, folder: RoomFolder, settings: HostSettings, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self._folder = folder
        self._settings = settings
        self._clock = clock
        self._stopping = asyncio.Event()
        self._close = False

    def stop(self, *, close: bool) -> None:
        """Guests of a closed room go away. Otherwise they wait for hostd to come back."""
        self._close = close
        self._stopping.set()

    async def run(self, on_ready: Callable[[ev.Event], None]) -> None:
        """The caller holds the folder's lock."""
        folder, identity, settings = self._folder, self._folder.identity, self._settings
        records = RecordHandlers()
        verify(folder.log, identity.room, each=records.chronicle.apply)
        toolbox = ToolContext.of(settings.workspace, self._redactor(), settings.sandbox)
        await asyncio.to_thread(toolbox.look_for_secrets)
        bearers = AgentTokens(folder.path, toolbox.redactor)
        listed = ServerStore(folder.path.parents[1], settings.workspace.root)
        servers = Servers(listed, toolbox.redactor, self._clock)
        signer = Signer(identity, settings.membership)
        site = HostPaths.at(settings.workspace.root, folder.path, ())
        stage = AcpEnvironment(site, folder.path / "agent", self._clock, toolbox.redactor)
        models = ModelSwitch(settings.model, stage, self._remember)

        async with AsyncExitStack() as stack:
            log = stack.enter_context(closing(Log(folder.log, identity)))
            terms = replace(
                settings.terms, team=settings.membership.team if settings.membership else ""
            )
            log.verify = partial(verify, folder.log, identity.room)
            room = LiveRoom(terms, log, self._clock, toolbox.redactor)
            log.on_damage = room.fail
            await stack.enter_async_context(models.serving())
            audit = stack.enter_context(audit_file(folder.path / "audit.jsonl", room.fail))
            registry = new_registry()
            metrics = RoomMetrics(room.state, registry)
            stack.enter_context(room.listening(metrics.count))
            stack.enter_context(room.listening(records.hear))
            checkpoint = Checkpoint(
                ROOM,
                ROLES,
                tokens=Tokens(identity.room, self._clock),
                audit=audit,
                registry=registry,
                clock=self._clock,
                rates=settings.rates,
                role_of=room.state.people.role_of,
            )
            token = TokenFile(folder.path / TOKEN_NAME, HOST, checkpoint.tokens, self._clock)
            stack.callback(token.path.unlink, missing_ok=True)
            uplink = Uplink(
                settings.relay, settings.relay_token, room, identity, checkpoint, metrics
            )
            links, team = Links(room, identity, uplink), self._team(room, uplink)
            watching = WatchHandlers(room, links, uplink, team)
            people = PeopleHandlers(room, links, checkpoint, token, team)
            composing = ComposingHandlers(room, settings.workspace)
            briefings = BriefingHandlers(room, BriefingWriter(room.state, models, toolbox), team)
            steering = SettingsHandlers(room, models)
            git = site.program("git")
            recorder = UndoRecorder(room, Store(folder.path / "snapshots", settings.workspace, git))
            stack.push_async_callback(recorder.close)
            shelf = SkillStore(folder.path.parents[1], settings.workspace.root)
            outside = (
                UndoHandlers(room, recorder),
                PassHandlers(room, identity),
                ImportHandlers(room, identity),
                TaskHandlers(room, identity, team),
                RemoteAgentHandlers(room, bearers, signer),
                McpHandlers(servers),
                PrivateFileHandlers(toolbox),
                SkillHandlers(room, shelf, settings.workspace),
            )
            accounts = BudgetHandlers(room), records
            checkpoint.bind(
                people,
                PromptHandlers(room),
                CardHandlers(room),
                steering,
                composing,
                briefings,
                watching,
                *accounts,
                *outside,
            )
            place, model = settings.workspace.root.name, settings.model.model.name
            opened = ev.RoomOpened(host_name=settings.name, workspace=place, model=model)
            room.open(opened, settings.flags, settings.config)
            await recorder.recover()
            await stack.enter_async_context(servers.running(room.commit))
            links.whereabouts = await self._listen(stack, checkpoint, registry, uplink)
            links.whereabouts.sandbox_warning = settings.sandbox.warning

            async def serve() -> None:
                await uplink.reached.wait()
                on_ready(links.ready())
                conflicts = team.lister.conflicts if team else Conflicts()
                asking, skills = AskingAgents(room, bearers, signer), SkillTools(room, shelf)

                def registry_for(run: RunContext) -> ToolRegistry:
                    return ToolRegistry(
                        partial(asking.specs, run), partial(skills.specs, run), servers.specs
                    )

                calls = ToolCalls(room, toolbox, conflicts, recorder, registry_for)
                agent = Runner(room, models, toolbox, calls)
                root = settings.workspace.root
                teamwork = (
                    [team.run(), Asker(room, team, identity.room, root).run()] if team else []
                )
                await race(agent.run(), token.keep_fresh(), room.until_failure(), *teamwork)

            async def until_stopped() -> None:
                try:
                    await race(serve(), self._stopping.wait(), watching.closing.wait())
                    why = room.stop(close=self._close)
                except MoothallError as error:
                    # Guests are told the cause, and wait for the room as after any restart.
                    if error is room.ended:
                        await uplink.leave(Conflict(error.message, reason="stopping"))
                    raise
                await uplink.leave(why)

            await race(uplink.run(), until_stopped())

    def _team(self, room: LiveRoom, uplink: Uplink) -> TeamConnection | None:
        settings, identity = self._settings, self._folder.identity
        if settings.membership is None:
            return None
        device = Device(settings.membership, self._clock)
        root = settings.workspace.root
        return TeamConnection(
            room, device, identity, root, lambda: uplink.public_url, uplink.disconnect
        )

    def _redactor(self) -> Redactor:
        redactor = Redactor()
        learn_environment(redactor, os.environ)
        own = {"room": self._folder.identity.secret.hex(), "relay": self._settings.relay_token()}
        if membership := self._settings.membership:
            own["device"] = membership.key.secret.hex()
        for name, secret in (known_keys() | own).items():
            redactor.learn(name, secret)
        return redactor

    def _remember(self, choice: ModelChoice) -> None:
        self._folder.settings |= {"model": choice.spec, "base_url": choice.base_url}
        try:
            self._folder.save()
        except OSError as error:
            raise Internal(
                f"The model has changed, but that cannot be saved ({error.strerror}). Free "
                "space and set it again, or the room will resume with the earlier one."
            ) from None

    async def _listen(
        self,
        stack: AsyncExitStack,
        checkpoint: Checkpoint,
        registry: CollectorRegistry,
        uplink: Uplink,
    ) -> ev.RoomReady:
        listeners, socket = self._settings.listeners, self._socket(stack)
        grpc = await stack.enter_async_context(
            serve_grpc(checkpoint, listeners.grpc, unix=socket, tls=listeners.tls)
        )
        http = None
        if listeners.http:
            # Imported here so that a room with no HTTP port does not load FastAPI.
            from moothall.checkpoint.over_http import io_route
            from moothall.server.http_server import serve_http

            routes = [io_route(checkpoint)] if listeners.may_carry_token(listeners.http) else []
            http = await stack.enter_async_context(
                serve_http(
                    listeners.http, routes, registry, listeners.tls, uplink.is_up, self._clock
                )
            )
        return ev.RoomReady(
            pid=os.getpid(),
            socket=str(socket),
            token_file=str(self._folder.path / TOKEN_NAME),
            grpc=str(grpc or ""),
            http=str(http or ""),
        )

    def _socket(self, stack: AsyncExitStack) -> Path:
        """In the room's folder, or linked from there if that path is too long for a socket."""
        known = self._folder.path / SOCKET_NAME
        # A hostd that was killed has left its short folder.
        with suppress(OSError):
            stale = known.readlink()
            if stale.is_socket() and stale.parent.name.startswith("moothall-"):
                stale.unlink()
                stale.parent.rmdir()
        known.unlink(missing_ok=True)
        stack.callback(known.unlink, missing_ok=True)
        if len(bytes(known)) <= MAX_SOCKET_PATH_BYTES:
            return known
        short = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="moothall-")))
        known.symlink_to(short / SOCKET_NAME)
        return short / SOCKET_NAME
