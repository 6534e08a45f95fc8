"""The taint and the cost that clients are told, so that they need not work them out."""

from collections.abc import Sequence
from copy import copy

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.spending import Costs
from moothall_hostd.room.state.taint import Taint
from moothall_hostd.room.types import HOST, body_of


def current(state: RoomState, member_id: str) -> ev.RoomStatus:
    return _status(state.main.taint, state.spend.costs, state.seq, for_host=member_id == HOST)


def stamp(state: RoomState, events: Sequence[ev.Event]) -> None:
    """Give each event that will change the status the one that follows it."""
    taint, costs, reader = state.main.taint, state.spend.costs, copy(state.spend.reader)
    for seq, event in enumerate(events, state.seq + 1):
        before, body = (taint, costs), body_of(event)
        costs = costs.after(reader.charge(body))
        if not event.thread_id:
            taint = taint.after(body, state.main.run)
        if (taint, costs) != before or isinstance(body, ev.RoomOpened | ev.ContextCleared):
            event.status.CopyFrom(_status(taint, costs, seq, for_host=event.only_for == [HOST]))


def _status(taint: Taint, costs: Costs, seq: int, *, for_host: bool) -> ev.RoomStatus:
    return ev.RoomStatus(
        tainted=taint.is_set,
        taint_is_permanent=bool(taint.given),
        cost=costs.runs,
        briefing_cost=costs.briefings if for_host else None,
        seq=seq,
    )
