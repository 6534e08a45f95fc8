"""A card that nobody answers lapses as a refusal, and invites, pairings and passes run out."""

from collections.abc import Iterator

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.members import access, door, invites
from moothall_hostd.room.outside import briefings, imports
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.threads import runs
from moothall_hostd.room.types import seconds


def _deadlines(state: RoomState) -> Iterator[tuple[float, list[ev.Event]]]:
    """When each lapses, and what happens then."""
    for knock in state.knocks.values():
        yield seconds(knock.expires_at), [door.settle(knock.request_id, ev.ANSWER_LAPSED, by="")]
    for asked in state.access_requests.values():
        yield seconds(asked.expires_at), [access.settle(asked, ev.ANSWER_LAPSED, by="")]
    for question in state.questions.values():
        if question.held:
            unanswered = briefings.settle(question.request_id, ev.ANSWER_LAPSED, by="")
            yield seconds(question.expires_at), [unanswered]
    for offer in state.offers.values():
        yield seconds(offer.expires_at), [imports.settle(offer.offer_id, ev.ANSWER_LAPSED, by="")]
    for invite in state.invites.values():
        yield seconds(invite.expires_at), invites.end(state, invite.invite_id, by="")
    for member_id, until in state.seat_ends.items():
        yield until, door.unseat(state, ev.MemberLeft(member_id=member_id, expired=True), by="")
    for run in state.queue.values():
        if run.held_until is not None:
            yield run.held_until, runs.finish(run, ev.RUN_OUTCOME_REFUSED, by="")
    if card := state.run and state.run.card:
        lapsed = ev.ApprovalDecided(
            approval_id=card.approval_id, answer=ev.ANSWER_LAPSED, run_id=card.run_id
        )
        yield seconds(card.expires_at), [ev.Event(approval_decided=lapsed)]


def next_lapse(state: RoomState) -> float | None:
    return min((at for at, _ in _deadlines(state)), default=None)


def lapse(state: RoomState, now: float) -> list[ev.Event]:
    """The first that is due. What it brings about may settle others, so ask again after it."""
    at, events = min(_deadlines(state), key=lambda each: each[0], default=(now, []))
    return events if at <= now else []
