"""The host's passes."""

from moothall.checkpoint.caller import Caller
from moothall.errors import Conflict, Invalid
from moothall.passes import AGENT_ROLE, ROLE_OF_KIND, Pass
from moothall.sealed.identity import RoomIdentity
from moothall.sealed.noise import public_key
from moothall.v1 import events_pb2 as ev
from moothall.v1 import room_pb2 as rpc
from moothall.v1.task_pb2 import KIND_AGENT, KIND_IMPORT, Kind
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.room.members import passes
from moothall_hostd.room.threads import runs
from moothall_hostd.room.types import timestamp

DEFAULT_HOURS = 7 * 24
_WARNINGS = {
    KIND_AGENT: "Whoever holds this pass can have the agent read the workspace, protected files "
    "apart, and spends your model budget. Writes and commands still ask you. The gateway sees what "
    "they send and get.",
    KIND_IMPORT: "Whoever holds this link can offer you text, which waits on a card. Unlike an "
    "agent's pass, it cannot have the workspace read. The gateway sees the text.",
}
_THREAD_WARNING = (
    "Whoever holds this pass can have the agent read and change a copy of the workspace, protected "
    "files apart, and spends your model budget. Commands need your leave, and changes come to you "
    "as proposals. The gateway sees what they send and get."
)


def pass_of(identity: RoomIdentity, holder: ev.MemberJoined) -> Pass:
    return Pass.issue(identity, holder.member_id, _kind(holder), holder.expires_at.seconds)


class PassHandlers(Handlers):
    """The `pass.*` operations."""

    async def create_pass(
        self, caller: Caller, request: rpc.CreatePassRequest
    ) -> rpc.CreatePassResponse:
        if not self._state.options.gateway:
            raise Conflict(
                "A pass needs a gateway. Resume the room with --gateway URL.", reason="no_gateway"
            )
        (joined,) = self._once(
            caller, request, lambda state: passes.create(state, self._seat(request))
        )
        made = pass_of(self._room.identity, joined.member_joined)
        return rpc.CreatePassResponse(
            url=made.url(self._state.options.gateway),
            token=made.token,
            created=_described(joined.member_joined),
            warning=_THREAD_WARNING if request.thread else _WARNINGS[request.kind],
        )

    async def list_passes(
        self, caller: Caller, request: rpc.ListPassesRequest
    ) -> rpc.ListPassesResponse:
        return rpc.ListPassesResponse(passes=map(_described, passes.holders(self._state)))

    async def revoke_pass(self, caller: Caller, request: rpc.RevokePassRequest) -> None:
        self._once(caller, request, passes.revoke, request.pass_id)

    def _seat(self, request: rpc.CreatePassRequest) -> ev.MemberJoined:
        signed = request.signed or bool(request.signer)
        if request.kind != KIND_AGENT and (request.hold or signed):
            raise Invalid("Only an agent's pass can be held or signed. An import always asks.")
        if request.thread:
            if request.kind != KIND_AGENT:
                raise Invalid("Only an agent's pass can work in threads.")
            runs.check_threads_are_on(self._state)
        until = int(self._now()) + 3600 * (request.hours or DEFAULT_HOURS)
        seat = ev.MemberJoined(
            member_id=self._state.next_id("m", ev.MemberJoined),
            name=request.name.strip(),
            role=ROLE_OF_KIND[request.kind],
            expires_at=timestamp(until),
            terms=ev.PassTerms(
                hold=request.hold, signed=signed, signer=request.signer, thread=request.thread
            ),
        )
        seat.key = public_key(pass_of(self._room.identity, seat).noise_secret)
        return seat


def _kind(holder: ev.MemberJoined) -> Kind:
    return KIND_AGENT if holder.role == AGENT_ROLE else KIND_IMPORT


def _described(holder: ev.MemberJoined) -> rpc.Pass:
    return rpc.Pass(
        pass_id=holder.member_id,
        name=holder.name,
        kind=_kind(holder),
        expires_at=holder.expires_at,
        terms=holder.terms,
    )
