"""The model's `ask_agent`: what may be sent, how it is signed, and what is made of the answer."""

import asyncio
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from urllib.parse import urlsplit

from pydantic import Field

from moothall import signatures
from moothall.errors import Denied
from moothall.link import short_name
from moothall.sealed.identity import RoomIdentity
from moothall.team.keys import Key
from moothall.team.membership import Membership
from moothall.v1.events_pb2 import AgentAdded, TaskOrigin
from moothall.v1.task_pb2 import SendTaskRequest
from moothall_hostd.errors import ToolError
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.policy.actions import Send
from moothall_hostd.room.outside import remote_agents
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.tools.a2a.tokens import AgentTokens
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.plan import Permit, Plan, Result, bounded
from moothall_hostd.tools.spec import Arguments, ToolSpec, spec_of


class AskAgent(Arguments):
    """Ask an agent outside this room, and wait for its answer. The host approves each message."""

    agent: str = Field(max_length=100)
    message: str = Field(
        max_length=30_000, description="All that it will know: it remembers no earlier message."
    )


def mark_of(identity: RoomIdentity) -> str:
    """What a room adds to `via`, to know a task that comes back. It tells nothing of its id."""
    return short_name(identity.derive("mark"))


class Signer:
    """Signs messages to remote agents: as the host's device in a team, or else as the room."""

    def __init__(self, identity: RoomIdentity, membership: Membership | None) -> None:
        own = (identity.derive("agent key 1") + identity.derive("agent key 2"))[:48]
        self.key = membership.key if membership else Key(own)
        self._membership = membership

    def signed(self, text: str, url: str, via: Sequence[str], now: float) -> SendTaskRequest:
        message = SendTaskRequest(message_id=str(uuid.uuid4()), text=text)
        recipient = urlsplit(url).path.rpartition("/")[2]
        message.signature.CopyFrom(signatures.sign(self.key, message, recipient, via, now))
        if self._membership:
            message.signature.certificate.CopyFrom(self._membership.certificate)
        return message


@dataclass
class AskingAgents:
    """Provides the tool `ask_agent`, while the room has a remote agent."""

    _room: LiveRoom
    _tokens: AgentTokens
    _signer: Signer

    def specs(self, context: RunContext) -> list[ToolSpec]:
        if not (known := dict(context.state.settings.agents)):
            return []
        spec = spec_of("ask_agent", AskAgent, partial(self._plan, known, context.run.task))
        spec.schema["properties"]["agent"]["enum"] = list(known)
        return [spec]

    def _plan(
        self,
        known: Mapping[str, AgentAdded],
        task: TaskOrigin | None,
        asked: AskAgent,
        context: ToolContext,
    ) -> Plan:
        via = remote_agents.route(task, mark_of(self._room.identity))
        if not (agent := known.get(asked.agent.lower())):
            raise ToolError(f"There is no agent {asked.agent!r}. There are: {', '.join(known)}.")
        if not asked.message.strip():
            raise ToolError("Nothing was sent, because the message is blank.")
        token = self._tokens.token_of(agent)
        if agent.has_token and not token:
            raise ToolError(f"The token for {agent.name} is lost. The host should add it again.")

        def holds_a_secret() -> bool:
            masker = context.redactor.for_run(context.workspace.tainted)
            return masker.redact(asked.message) != asked.message

        if holds_a_secret():
            raise Denied("The message holds a secret, and no secret leaves the room.")

        def is_current() -> bool:
            return (
                self._room.state.settings.agents.get(agent.name) is agent and not holds_a_secret()
            )

        async def run(_: Permit) -> Result:
            # It takes seconds, which the room's other work must not wait for.
            await asyncio.to_thread(import_module, "moothall_hostd.tools.a2a.request")
            from moothall_hostd.tools.a2a.request import AgentRequest

            clock = self._room.clock
            message = self._signer.signed(asked.message, agent.url, via, clock.now())
            result = await AgentRequest(agent, token, clock).run(message)
            text = await asyncio.to_thread(bounded, result.output, context.redactor)
            return replace(result, output=text)

        action = Send(agent.name, address=agent.url, message=asked.message)
        return Plan(action, run, is_current, tuple(filter(None, [remote_agents.warning(agent)])))
