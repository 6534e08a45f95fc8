"""Moves the room's state on by one event: each part takes what concerns it."""

from moothall.v1 import events_pb2 as ev
from moothall.v1.undo_pb2 import RunRedone, RunUndone
from moothall_hostd.room.cards import kinds
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import body_of, seconds


def apply(state: RoomState, event: ev.Event) -> None:
    body, at, thread = body_of(event), seconds(event.at), state.main
    state.seq = event.seq
    state.counts[type(body)] += 1
    card = kinds.track(state.cards, event)
    settled = card.body if card else None
    state.people.apply(body, at, settled)
    state.outside.apply(body, at, settled, state.people)
    state.settings.apply(body, event.actor)
    state.spend.apply(event)

    # An event may add its run to the thread, or take it out.
    run = state.run_of(event)
    thread.apply(body, event.actor)
    if run := run or state.run_of(event):
        run.apply(body)
        if run.task:
            state.accounts[run.author].note(run, event)
    state.changes.apply(event, run)

    # These carry something from one part to another.
    match body:
        case ev.RunStarted() if run:
            history = state.accounts[run.author].history(run.task) if run.task else thread.history
            thread.start(run, state.people.members[run.author], history)
        case ev.MessageFinished():
            state.call_ids.update(call.call_id for call in body.calls)
        case ev.NotesGiven():
            thread.unread.append(state.outside.notes[body.notes_id])
        case RunUndone() | RunRedone():
            _tell_of_undo(state, body)
        case ev.MemberLeft():
            state.accounts.pop(body.member_id, None)


def _tell_of_undo(state: RoomState, undone: RunUndone | RunRedone) -> None:
    changed, thread = state.changes.by_run[undone.run_id], state.main
    in_full = changed.context_id is None and (thread.taint.is_set or not changed.tainted)
    thread.unread.append(changed.note(undone, in_full=in_full))
    account = state.accounts.get(changed.author)
    if account and (history := account.histories.get(changed.context_id or "")):
        history.items.append(changed.note(undone, in_full=True))
