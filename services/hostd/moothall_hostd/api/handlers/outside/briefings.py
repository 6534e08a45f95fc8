"""Questions between teammates' rooms."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

import structlog

from moothall.cancellation import race
from moothall.checkpoint.caller import Caller
from moothall.errors import Conflict, Denied, Internal, MoothallError, Restricted
from moothall.v1 import events_pb2 as ev
from moothall.v1 import room_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.room import budgets
from moothall_hostd.room.members import teammates
from moothall_hostd.room.outside import briefings, questions
from moothall_hostd.runtime.briefing_writer import BriefingWriter
from moothall_hostd.team.asker import REPLY, REQUEST
from moothall_hostd.team.team_connection import TeamConnection, not_shared

_UNMET = {
    ev.ANSWER_REFUSED: ("refused", "The host said no. Talk to them before you ask again."),
    ev.ANSWER_LAPSED: ("lapsed", "The host did not answer in time. Tell them, and ask again."),
}
_log = structlog.get_logger()


@dataclass
class BriefingHandlers(Handlers):
    """The operations that put a question to a teammate's room, and answer one from there."""

    _writer: BriefingWriter
    _team: TeamConnection | None

    async def ask_briefing(
        self, caller: Caller, request: rpc.AskBriefingRequest
    ) -> rpc.AskBriefingResponse:
        name, room, question = request.name, request.room, request.question
        (asked,) = self._once(caller, request, questions.ask, name, room, question)
        return rpc.AskBriefingResponse(briefing_id=asked.briefing_asked.briefing_id)

    async def give_briefing(self, caller: Caller, request: rpc.GiveBriefingRequest) -> None:
        self._once(caller, request, questions.give, request.briefing_id)

    async def share_briefings(self, caller: Caller, request: rpc.ShareBriefingsRequest) -> None:
        self._once(caller, request, briefings.share, request.sharing)

    async def request_briefing(
        self, caller: Caller, request: rpc.RequestBriefingRequest
    ) -> AsyncIterator[rpc.RequestBriefingResponse]:
        room, state, team, origin = self._room, self._state, self._team, caller.origin
        if team is None:
            raise not_shared()
        who = await team.identify(request.proof, REQUEST, origin)
        (event,) = room.once(
            None,
            lambda: briefings.request(state, who, origin.key, request.question, room.clock.now()),
        )
        asked = event.briefing_requested
        try:
            if asked.held:
                await self._consent(asked.request_id)
            briefing = await self._answer(asked, team)
        finally:
            if not room.ended:
                gone = Conflict("The asker's connection ended first.", reason="hung_up")
                room.commit(briefings.withdraw(state, asked.request_id, gone))
        proof = team.device.prove(REPLY, team.channel(origin))
        yield rpc.RequestBriefingResponse(briefing=briefing, proof=proof)

    async def _consent(self, request_id: str) -> None:
        event = await self._room.next_event(lambda x: x.briefing_decided.request_id == request_id)
        if unmet := _UNMET.get(event.briefing_decided.answer):
            raise Denied(unmet[1], reason=unmet[0])

    async def _answer(self, asked: ev.BriefingRequested, team: TeamConnection) -> ev.Briefing:
        """It is in the log before it leaves."""
        room, request_id = self._room, asked.request_id
        finished = ev.BriefingFinished(request_id=request_id)

        async def check_asker() -> None:
            await team.roster.check(asked.teammate)
            teammates.check_welcome(self._state, asked.teammate)

        def on_spent(usage: ev.Usage) -> None:
            if not room.ended:
                room.commit(budgets.count(None, usage))

        async def write() -> None:
            # They may have been removed while the card was open, or while the model wrote.
            await check_asker()
            if request_id in self._state.outside.questions:
                budgets.check(self._state)
                finished.MergeFrom(await self._writer.answer(asked, on_spent))
                await check_asker()

        async def too_slow() -> None:
            await room.clock.sleep(briefings.WRITING_SECONDS)
            raise Restricted("The model took too long.", reason="too_long")

        async def withdrawn() -> None:
            if request_id in self._state.outside.questions:
                await room.next_event(lambda x: x.briefing_finished.request_id == request_id)

        try:
            await race(withdrawn(), write(), too_slow())
        except MoothallError as error:
            finished.error.CopyFrom(error.to_proto())
        except Exception as error:
            _log.error("a briefing failed", cause=room.redactor.redact(repr(error)))
            finished.error.CopyFrom(Internal("It failed. hostd's log has the cause.").to_proto())
        if request_id not in self._state.outside.questions:
            raise room.ended or briefings.not_sharing()
        if finished.HasField("error"):
            finished.ClearField("briefing")
        (stored,) = room.commit([briefings.finish(finished)])
        if finished.HasField("error"):
            # What a provider says of the owner's account is not the asker's to read.
            raise Internal("No answer was written. The host can see why.", reason="no_answer")
        return stored.briefing_finished.briefing
