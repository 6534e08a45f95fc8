"""A card that nobody answers lapses as a refusal."""

from collections.abc import Iterator

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room import door, runs
from moothall_hostd.room.state import RoomState, seconds


def _open_cards(state: RoomState) -> Iterator[tuple[float, list[ev.Event]]]:
    """When each lapses, and what happens then."""
    for knock in state.knocks.values():
        yield seconds(knock.expires_at), [door.settle(knock.request_id, ev.ANSWER_LAPSED, by="")]
    for run in state.queue.values():
        if run.held_until is not None:
            yield run.held_until, runs.finish(run, ev.RUN_OUTCOME_REFUSED, by="")
    if card := state.run and state.run.card:
        lapsed = ev.ApprovalDecided(approval_id=card.approval_id, answer=ev.ANSWER_LAPSED)
        yield seconds(card.expires_at), [ev.Event(approval_decided=lapsed)]


def next_lapse(state: RoomState) -> float | None:
    return min((at for at, _ in _open_cards(state)), default=None)


def lapse(state: RoomState, now: float) -> list[ev.Event]:
    return [event for at, events in _open_cards(state) if at <= now for event in events]
