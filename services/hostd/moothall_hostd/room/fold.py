"""Moves the room's state on by one event: an event belongs to a run, or else to the room."""

from moothall.v1 import events_pb2 as ev
from moothall.v1.proposal_pb2 import ProposalDecided
from moothall.v1.thread_pb2 import ThreadClosed
from moothall.v1.undo_pb2 import RunRedone, RunUndone
from moothall_hostd.room.cards import kinds
from moothall_hostd.room.proposals import verdicts
from moothall_hostd.room.state import spending
from moothall_hostd.room.state.history import Prompt
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.run import Run
from moothall_hostd.room.state.thread import Thread
from moothall_hostd.room.types import HOST, body_of, seconds


def apply(state: RoomState, event: ev.Event) -> None:
    body = body_of(event)
    state.seq = event.seq
    state.counts[type(body)] += 1
    state.spend.apply(body, event.actor)
    card = kinds.track(state.cards, event)
    if event.thread_id and (thread := state.threads.get(event.thread_id)):
        thread.latest_seq, thread.active_at = event.seq, seconds(event.at)
        _apply_to_tasks(state, event, thread.owner)
    elif isinstance(body, ev.TaskChanged):
        _apply_to_tasks(state, event, body.member_id)
    if isinstance(body, ProposalDecided):
        # Its `run_id` is only a name for the undo.
        verdicts.tell_threads(state, body)
        _apply_to_room(state, event, body, None)
    elif not hasattr(body, "run_id"):
        _apply_to_room(state, event, body, card.body if card else None)
    elif not isinstance(body, ev.UsageCounted):
        _apply_to_run(state, event, body)
    # A request that was cut short is counted after its run, and perhaps its thread, has ended.
    elif event.thread_id and (thread := state.threads.get(event.thread_id)):
        spending.add(thread.spent, body.usage)


def _apply_to_room(state: RoomState, event: ev.Event, body: object, settled: object) -> None:
    """`settled` is the event that opened the card that this one settles."""
    at = seconds(event.at)
    state.people.apply(body, at, settled)
    state.outside.apply(body, at, settled, state.people)
    state.spend.apply_answer(body, settled)
    state.settings.apply(body, event.actor)
    state.main.apply(body, state.outside.notes)
    state.threads.apply(body)
    state.leaves.apply(body)
    state.network.apply(body)
    state.proposals.apply(body, event.actor, state.people)
    if isinstance(body, ev.MemberLeft):
        state.accounts.pop(body.member_id, None)


def _apply_to_run(state: RoomState, event: ev.Event, body: object) -> None:
    """What cannot be cut short, such as a skill's install, may be told after its thread closed."""
    if not (thread := state.threads.get(event.thread_id)):
        return
    if isinstance(body, ev.PromptQueued):
        thread.add(body, event.actor)
    run = state.run_of(event)
    if not thread.id:
        state.changes.apply(event, body, run)
    if run is None:
        # An undo names a run that has ended.
        if isinstance(body, RunUndone | RunRedone):
            _tell_of_undo(state, body)
            state.proposals.apply(body, event.actor, state.people)
        return
    match body:
        case ev.RunStarted():
            history = thread.history
            if thread.id:
                _note_turn(state, thread, run, event.seq)
            elif run.task:
                history = state.accounts[run.author].history(run.task)
            thread.start(run, state.people.members[run.author], history)
        case ev.MessageFinished():
            state.call_ids.update(call.call_id for call in body.calls)
    thread.apply_to_run(run, body)
    if run.task:
        state.accounts[run.author].note(run, event)
    elif account := state.accounts.get(thread.owner):
        account.note(run, event)


def _note_turn(state: RoomState, thread: Thread, run: Run, seq: int) -> None:
    state.threads.last_turn[run.author] = seq
    has_comments = any(isinstance(item, Prompt) for item in thread.unread)
    if run.author != HOST or has_comments:
        # The host's own leave was given for the guests' words that were there at the time.
        state.leaves.in_threads.discard((HOST, thread.id))


def _apply_to_tasks(state: RoomState, event: ev.Event, pass_id: str) -> None:
    """What happens to an outside agent's tasks between runs, before the room has taken it in."""
    if not (account := state.accounts.get(pass_id)):
        return
    match body := body_of(event):
        case ev.TaskChanged():
            account.note_change(event)
        case ProposalDecided():
            account.note_verdict(event, state.proposals[body.proposal_id].opened)
        case ThreadClosed():
            account.note_closing(event)


def _tell_of_undo(state: RoomState, undone: RunUndone | RunRedone) -> None:
    changed, thread = state.changes.by_run[undone.run_id], state.main
    in_full = changed.context_id is None and (thread.taint.is_set or not changed.tainted)
    thread.unread.append(changed.note(undone, in_full=in_full))
    account = state.accounts.get(changed.author)
    if account and (history := account.histories.get(changed.context_id or "")):
        history.items.append(changed.note(undone, in_full=True))
