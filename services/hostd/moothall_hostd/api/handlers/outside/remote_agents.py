"""The host's list of agents that the model may ask."""

from dataclasses import dataclass

from moothall.checkpoint.caller import Caller
from moothall.errors import Invalid
from moothall.v1 import events_pb2 as ev
from moothall.v1 import room_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.redaction.finders.known_values import is_worth_hiding
from moothall_hostd.room.outside import remote_agents
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.tools.a2a.tokens import AgentTokens
from moothall_hostd.tools.a2a.tool import Signer


@dataclass
class RemoteAgentHandlers(Handlers):
    """The `agent.*` operations."""

    _tokens: AgentTokens
    _signer: Signer

    async def add_agent(self, caller: Caller, request: rpc.AddAgentRequest) -> rpc.AddAgentResponse:
        token = request.token

        def rule(state: RoomState) -> list[ev.Event]:
            (event,) = remote_agents.add(state, request.name, request.url, has_token=bool(token))
            if token and not is_worth_hiding(token):
                raise Invalid("The token is too short or common to be masked. Use a longer one.")
            shown = f"{request.name} {event.agent_added.name} {event.agent_added.url}"
            if self._room.redactor.redact(shown) != shown or (token and token in shown):
                raise Invalid("The name or the URL holds a secret, and cards show both to all.")
            if token:
                self._tokens.keep(event.agent_added, token)
            return [event]

        # The log keeps a hash of the call, from which a weak token could be guessed.
        (event,) = self._once(caller, rpc.AddAgentRequest(name=request.name, url=request.url), rule)
        added = event.agent_added
        return rpc.AddAgentResponse(agent=added, warning=remote_agents.warning(added))

    async def list_agents(
        self, caller: Caller, request: rpc.ListAgentsRequest
    ) -> rpc.ListAgentsResponse:
        known = self._state.settings.agents.values()
        return rpc.ListAgentsResponse(agents=known, signer=self._signer.key.fingerprint)

    async def remove_agent(self, caller: Caller, request: rpc.RemoveAgentRequest) -> None:
        def rule(state: RoomState) -> list[ev.Event]:
            (event,) = remote_agents.remove(state, request.name)
            self._tokens.forget(event.agent_removed.name)
            return [event]

        self._once(caller, request, rule)
