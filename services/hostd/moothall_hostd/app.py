"""Starts a room, runs it, and stops it in order."""

import asyncio
import os
from collections.abc import Callable
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from functools import partial

from moothall.cancellation import race
from moothall.checkpoint.audit_log import audit_file
from moothall.checkpoint.steps import Checkpoint
from moothall.checkpoint.tokens import Tokens
from moothall.client.host import TOKEN_NAME
from moothall.client.room import ROOM
from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.errors import Conflict, Internal, MoothallError
from moothall.server.serving import new_registry
from moothall.state.token_file import TokenFile
from moothall.team.device import Device
from moothall.v1 import events_pb2 as ev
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
from moothall_hostd.api.handlers.threads.copies import CopyHandlers
from moothall_hostd.api.handlers.threads.lifecycle import ThreadHandlers
from moothall_hostd.api.handlers.threads.network import NetworkHandlers
from moothall_hostd.api.handlers.threads.proposals import ProposalHandlers
from moothall_hostd.api.handlers.undo import UndoHandlers
from moothall_hostd.api.handlers.watching import WatchHandlers
from moothall_hostd.api.links import Links
from moothall_hostd.api.relay.uplink import Uplink
from moothall_hostd.api.roles import ROLES
from moothall_hostd.config import RoomConfig
from moothall_hostd.copies.copies import Copies
from moothall_hostd.listeners import Listeners
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.metrics import RoomMetrics
from moothall_hostd.models.acp.agent import AcpEnvironment
from moothall_hostd.models.remote_model import known_keys
from moothall_hostd.models.switch import ModelChoice, ModelSwitch
from moothall_hostd.proposals.agent_tasks import AgentTasks
from moothall_hostd.proposals.service import ProposalService
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.redaction.sources import learn_environment
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.room.types import HOST
from moothall_hostd.runtime.briefing_writer import BriefingWriter
from moothall_hostd.runtime.scheduler import run_prompts
from moothall_hostd.runtime.thread_copies import ThreadCopies
from moothall_hostd.runtime.thread_pruner import ThreadPruner
from moothall_hostd.runtime.tool_calls import ToolCalls
from moothall_hostd.runtime.undo_recorder import UndoRecorder
from moothall_hostd.sandbox.limits.limiter import Limiter
from moothall_hostd.sandbox.limits.settings import Limits
from moothall_hostd.sandbox.network.project_names import ProjectNames
from moothall_hostd.sandbox.network.proxy import Network
from moothall_hostd.storage.log import Log
from moothall_hostd.storage.room_folder import RoomFolder
from moothall_hostd.storage.verify import verify
from moothall_hostd.team.asker import Asker
from moothall_hostd.team.conflicts import Conflicts
from moothall_hostd.team.team_connection import TeamConnection
from moothall_hostd.tools.a2a.tokens import AgentTokens
from moothall_hostd.tools.a2a.tool import AskingAgents, Signer
from moothall_hostd.tools.built_in import built_in_tools
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.mcp.running import Servers
from moothall_hostd.tools.mcp.store import ServerStore
from moothall_hostd.tools.skills.store import SkillStore
from moothall_hostd.tools.skills.tools import SkillTools
from moothall_hostd.tools.spec import ToolSpec
from moothall_hostd.workspace.host_paths import HostPaths
from moothall_hostd.workspace.undo.store import Store


class Daemon:
    """Runs one room, from its folder and its configuration."""

    def __init__(self, folder: RoomFolder, config: RoomConfig, clock: Clock = SYSTEM_CLOCK) -> None:
        self._folder = folder
        self._config = config
        self._clock = clock
        self._stopping = asyncio.Event()
        self._close = False

    def stop(self, *, close: bool) -> None:
        """Guests of a closed room go away. Otherwise they wait for hostd to come back."""
        self._close = close
        self._stopping.set()

    async def run(self, on_ready: Callable[[ev.Event], None]) -> None:
        """The caller holds the folder's lock."""
        folder, config = self._folder, self._config
        async with AsyncExitStack() as stack:
            relay = config.relay
            relay_url = relay if isinstance(relay, str) else await relay.start(stack, folder)
            parts = _Parts(stack, folder, config, relay_url, self._clock)
            await parts.open(stack)
            await race(parts.uplink.run(), self._until_stopped(parts, on_ready))

    async def _until_stopped(self, parts: "_Parts", on_ready: Callable[[ev.Event], None]) -> None:
        try:
            await race(parts.serve(on_ready), self._stopping.wait(), parts.watching.closing.wait())
            why = parts.room.stop(close=self._close)
        except MoothallError as error:
            # Guests are told the cause, and wait for the room as after any restart.
            if error is parts.room.ended:
                await parts.uplink.leave(Conflict(error.message, reason="stopping"))
            raise
        await parts.uplink.leave(why)


class _Parts:
    """The parts of a running room, each made from those before it. The stack closes them."""

    def __init__(
        self,
        stack: AsyncExitStack,
        folder: RoomFolder,
        config: RoomConfig,
        relay: str,
        clock: Clock,
    ) -> None:
        self.folder, self.config = folder, config
        identity, root, home = folder.identity, config.workspace.root, folder.path.parents[1]
        membership, redactor = config.membership, _redactor(folder, config)

        self.records = RecordHandlers()
        verify_log = partial(verify, folder.log, identity.room)
        verify_log(each=self.records.run_records.apply)
        log = stack.enter_context(closing(Log(folder.log, identity, verify_log)))
        options = replace(config.options, team=membership.team if membership else "")
        self.room = room = LiveRoom(options, log, clock, redactor)
        log.on_damage(room.fail)
        audit = stack.enter_context(audit_file(folder.path / "audit.jsonl", room.fail))
        self.registry = new_registry()
        metrics = RoomMetrics(room.state, self.registry)
        stack.enter_context(room.listening(metrics.count))
        stack.enter_context(room.listening(self.records.hear))

        paths = HostPaths.at(root, folder.path)
        agents = AcpEnvironment(paths, folder.path / "agent", clock, redactor)
        self.models = ModelSwitch(config.model, agents, self._remember)
        self.tools = ToolContext.of(config.workspace, redactor, config.sandbox)
        self.tools.limiter = Limiter(Limits.of(config.limits, folder.path))
        self.servers = Servers(ServerStore(home, root), redactor, clock)
        self.project_names = stack.enter_context(closing(ProjectNames(home, root)))
        stack.enter_context(room.listening(self.project_names.hear))
        self.tools.network = Network(self.project_names, config.dialer)
        self.skills = SkillStore(home, root)
        self.agent_tokens = AgentTokens(folder.path, redactor)
        self.signer = Signer(identity, membership)
        snapshots = Store(folder.path / "snapshots", config.workspace)
        self.recorder = UndoRecorder(room, snapshots)
        stack.push_async_callback(self.recorder.close)
        copies = Copies(folder.path / "copies", config.workspace, redactor)
        self.thread_copies = ThreadCopies(room, copies, self.tools)
        self.proposals = ProposalService(room, self.thread_copies, self.recorder)
        self.pruner = ThreadPruner(room, self.thread_copies)

        self.checkpoint = checkpoint = Checkpoint(
            ROOM,
            ROLES,
            tokens=Tokens(identity.room, clock),
            audit=audit,
            registry=self.registry,
            clock=clock,
            rates=config.rates,
            role_of=room.state.people.role_of,
        )
        self.token = TokenFile(folder.path / TOKEN_NAME, HOST, checkpoint.tokens, clock)
        stack.callback(self.token.path.unlink, missing_ok=True)
        self.listeners = Listeners(folder.path, config, clock)
        self.uplink = uplink = Uplink(relay, config.relay_token, room, checkpoint, metrics)
        self.links = Links(room, uplink, self.listeners.described)
        self.team = None
        if membership:
            device = Device(membership, clock)
            self.team = TeamConnection(
                room, device, root, lambda: uplink.public_url, uplink.disconnect
            )
        self.watching = WatchHandlers(room, self.links, uplink, self.team)
        checkpoint.bind(*self._handlers())

    def _handlers(self) -> list[object]:
        room, team = self.room, self.team
        return [
            self.watching,
            self.records,
            PeopleHandlers(room, self.links, self.checkpoint, self.token, team),
            PromptHandlers(room),
            ThreadHandlers(room, self.thread_copies),
            CopyHandlers(room, self.thread_copies),
            ProposalHandlers(room, self.thread_copies, self.proposals),
            NetworkHandlers(room, self.project_names),
            CardHandlers(room),
            SettingsHandlers(room, self.models),
            ComposingHandlers(room, self.config.workspace),
            UndoHandlers(room, self.recorder),
            McpHandlers(self.servers),
            PrivateFileHandlers(self.tools),
            SkillHandlers(room, self.skills, self.config.workspace),
            BriefingHandlers(room, BriefingWriter(room.state, self.models, self.tools), team),
            PassHandlers(room),
            ImportHandlers(room),
            TaskHandlers(room, team, self.pruner),
            RemoteAgentHandlers(room, self.agent_tokens, self.signer),
        ]

    async def open(self, stack: AsyncExitStack) -> None:
        """Recover from the last stop, and let the host in."""
        # Before any event is stored, since the redactor learns the workspace's secrets from it.
        await asyncio.to_thread(self.tools.look_for_secrets)
        await stack.enter_async_context(self.models.serving())
        await stack.enter_async_context(self.thread_copies.running())
        await stack.enter_async_context(self.proposals.running())
        place, model = self.config.workspace.root.name, self.config.model.model.name
        name, threads = self.config.host_name, self.config.options.threads
        self.room.open(ev.RoomOpened(host_name=name, workspace=place, model=model, threads=threads))
        await self.recorder.recover()
        await stack.enter_async_context(self.servers.running(self.room.commit))
        await self.listeners.start(stack, self.checkpoint, self.registry, self.uplink.is_up)

    async def serve(self, on_ready: Callable[[ev.Event], None]) -> None:
        """Once the relay is reached, run prompts until the room fails."""
        room, team = self.room, self.team
        await self.uplink.reached.wait()
        on_ready(self.links.ready())
        conflicts = team.lister.conflicts if team else Conflicts()
        asking = AskingAgents(room, self.agent_tokens, self.signer)
        skills, servers = SkillTools(room, self.skills), self.servers

        def specs_for(run: RunContext) -> list[ToolSpec]:
            return [*built_in_tools(), *asking.specs(run), *skills.specs(run), *servers.specs()]

        calls = ToolCalls(room, self.tools, conflicts, self.recorder, self.thread_copies, specs_for)
        running = run_prompts(room, self.models, calls)
        teamwork = [team.run(), Asker(room, team).run()] if team else []
        tasks = AgentTasks(room, self.thread_copies, self.proposals.proposer)
        upkeep = [tasks.run(), self.pruner.run(), self.token.keep_fresh()]
        await race(running, room.until_failure(), *upkeep, *teamwork)

    def _remember(self, choice: ModelChoice) -> None:
        self.folder.flags = replace(self.folder.flags, model=choice.spec, base_url=choice.base_url)
        try:
            self.folder.save()
        except OSError as error:
            raise Internal(
                f"The model has changed, but that cannot be saved ({error.strerror}). Free "
                "space and set it again, or the room will resume with the earlier one."
            ) from None


def _redactor(folder: RoomFolder, config: RoomConfig) -> Redactor:
    redactor = Redactor()
    learn_environment(redactor, os.environ)
    own = {"room": folder.identity.secret.hex(), "relay": config.relay_token()}
    if membership := config.membership:
        own["device"] = membership.key.secret.hex()
    for name, secret in (known_keys() | own).items():
        redactor.learn(name, secret)
    return redactor
