"""Takes the host's questions to teammates' rooms, and believes only a proved answer."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from secrets import token_bytes

import structlog

from moothall.cancellation import CancelScope, race
from moothall.client.connection import Dropped, SealedConnection
from moothall.errors import Denied, Internal, Invalid, MoothallError, NotFound, Restricted
from moothall.link import relay_url
from moothall.team.trust import Channel
from moothall.transport.dial import CONNECT_SECONDS, dial, unreachable
from moothall.transport.pipe import decode
from moothall.v1 import events_pb2 as ev
from moothall.v1 import room_pb2 as rpc
from moothall.v1.sealed_pb2 import Call
from moothall.v1.team_pb2 import Listing
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.redaction.briefings import bounded
from moothall_hostd.room.outside import briefings, questions
from moothall_hostd.team.repository import read_repository
from moothall_hostd.team.team_connection import TeamConnection

REQUEST = "briefing.request"
REPLY = f"{REQUEST} reply"
PATIENCE_SECONDS = briefings.HELD_SECONDS + briefings.WRITING_SECONDS + 60
_QUESTION_CHARACTERS = 2000
_ERROR_CHARACTERS = 800
_ROOMS_NAMED = 5
_log = structlog.get_logger()


@dataclass
class Asker:
    """Sends each of the host's open questions to a teammate's room, and logs the answer."""

    _room: LiveRoom
    _team: TeamConnection

    async def run(self) -> None:
        room = self._room
        async with asyncio.TaskGroup() as tasks:
            begun: set[str] = set()
            while True:
                for briefing_id in room.state.outside.asked.keys() - begun:
                    tasks.create_task(self._ask_and_log(room.state.outside.asked[briefing_id]))
                begun = set(room.state.outside.asked)
                await room.next_event(lambda event: event.HasField("briefing_asked"))

    async def _ask_and_log(self, asked: ev.BriefingAsked) -> None:
        late = Restricted("No answer came in time. Ask again.", reason="too_long")
        try:
            async with CancelScope() as scope:
                scope.cancel_after(PATIENCE_SECONDS, late, self._room.clock)
                event = questions.receive(await self._ask(asked, await self._find(asked)))
        except MoothallError as error:
            # Its words may be another room's, or a relay's, and a line of them could pass for ours.
            words = self._room.redactor.redact(error.message[:10_000]).split()
            said = " ".join(words)[:_ERROR_CHARACTERS]
            event = questions.fail(asked.briefing_id, type(error)(said, reason=error.reason[:40]))
        except Exception:
            # Nothing that another room sends may take this one down.
            _log.exception("a question failed")
            event = questions.fail(
                asked.briefing_id, Internal("It failed. hostd's log has the cause.")
            )
        # A room that has ended has said why already.
        with suppress(MoothallError):
            self._room.commit([event])

    async def _find(self, asked: ev.BriefingAsked) -> Listing:
        name = asked.name
        theirs = [
            each
            for each in await self._team.device.listings(name)
            if each.owner.lower() == name.lower() and each.room != self._room.identity.room
        ]
        if not theirs:
            raise NotFound(
                f"{name} has no room listed. `moothall rooms` shows the team's.", reason="no_room"
            )
        if asked.room:
            fitting = [each for each in theirs if each.workspace == asked.room]
            fitting = fitting or [x for x in theirs if x.room.startswith(asked.room.lower())]
        elif len(theirs) > 1:
            ours = (await asyncio.to_thread(read_repository, self._team.paths)).name
            fitting = [each for each in theirs if ours and each.repository == ours]
        else:
            fitting = theirs
        if len(fitting) != 1:
            raise _which_room(name, fitting or theirs)
        return fitting[0]

    async def _ask(self, asked: ev.BriefingAsked, listing: Listing) -> ev.BriefingReceived:
        team, clock = self._team, self._room.clock
        channel, reply = await self._call(listing, asked.question)
        who = team.proofs.read(reply.proof, REPLY, channel, clock.now())
        if who.name.lower() != asked.name.lower():
            raise Denied(
                f"The room is listed as {asked.name}'s, but {who.name} answered. "
                "Tell whoever runs the directory.",
                reason="wrong_name",
            )
        try:
            await team.roster.check(who)
        except Denied:
            raise Denied(
                f"The device that answered for {who.name} is not in the team, or yours is not.",
                reason="not_a_member",
            ) from None
        return ev.BriefingReceived(
            briefing_id=asked.briefing_id,
            teammate=who,
            room=listing.room,
            briefing=bounded(reply.briefing, self._room.redactor),
        )

    async def _call(
        self, listing: Listing, question: str
    ) -> tuple[Channel, rpc.RequestBriefingResponse]:
        relay, clock = relay_url(listing.relay), self._room.clock
        reply = rpc.RequestBriefingResponse()

        async def hear() -> None:
            # Redaction can have made it longer.
            request = rpc.RequestBriefingRequest(
                question=question[:_QUESTION_CHARACTERS],
                proof=self._team.device.prove(REQUEST, channel),
            )
            call = Call(op=REQUEST, input=request.SerializeToString())
            try:
                async with aclosing(connection.call(call)) as outputs:
                    output = await anext(outputs, b"")
            except MoothallError as error:
                said = f"Their room says: {error.message}"
                raise type(error)(said, reason=error.reason) from None
            assert isinstance(output, bytes)
            reply.CopyFrom(decode(rpc.RequestBriefingResponse, output))

        async with CancelScope() as scope:
            timer = scope.cancel_after(CONNECT_SECONDS, unreachable(relay), clock)
            async with dial(relay, "relay.join") as pipe:
                connection = await SealedConnection.open(pipe, listing.room, token_bytes(32), clock)
                timer.cancel()
                channel = Channel(listing.room, relay, connection.handshake)
                try:
                    await race(hear(), connection.run())
                except Dropped as dropped:
                    raise NotFound(
                        f"The connection ended. {dropped.error.message} Ask again.",
                        reason="connection_lost",
                    ) from None
        return channel, reply


def _which_room(name: str, rooms: Sequence[Listing]) -> Invalid:
    named = (
        f"@{name}/{each.room[:6]} ({' '.join([each.workspace[:40], each.branch[:40]]).strip()})"
        for each in rooms[:_ROOMS_NAMED]
    )
    return Invalid(f"Name one of {name}'s rooms: {', '.join(named)}.", reason="which_room")
