"""Prompts, the queue, taint, and how a run begins and ends."""

from moothall.errors import Conflict, Denied, MoothallError, NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room import budgets
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.run import Run, RunState
from moothall_hostd.room.state.thread import Thread
from moothall_hostd.room.types import AGENT, HOST, MAIN, PARTICIPANT, timestamp

MAX_QUEUED = 50
MAX_QUEUED_PER_GUEST = 5
"""In one thread. It also bounds their held prompts in all threads together."""
MAX_THREADS_PER_GUEST = 8
"""In how many threads, besides the main one, a guest may have runs. Each run can hold a card."""


def submit(
    state: RoomState, text: str, by: str, now: float, thread_id: str = MAIN
) -> list[ev.Event]:
    author = state.people.member(by, HOST, PARTICIPANT)
    return queue(state, state.threads[thread_id], text, author, now)


def queue(
    state: RoomState, thread: Thread, text: str, author: ev.MemberJoined, now: float
) -> list[ev.Event]:
    by, guest = author.member_id, author.role != HOST
    if thread.id:
        check_threads_are_on(state)
    budgets.check(state, by)
    # The host has a queue's worth of their own, so that guests cannot crowd them out.
    alike = [run for run in thread.queue.values() if (run.author != HOST) == guest]
    if len(alike) >= MAX_QUEUED or (guest and _has_full_share(state, thread, by)):
        raise Restricted("Too many prompts are queued. Wait for one to run.", reason="queue_full")
    queued = ev.PromptQueued(run_id=state.next_id("r", ev.PromptQueued), text=text)
    if guest and (state.options.prompts == "review" or author.terms.hold):
        queued.held = True
        queued.expires_at.CopyFrom(timestamp(now + state.options.approval_seconds))
    return [ev.Event(actor=by, thread_id=thread.id, prompt_queued=queued)]


def _has_full_share(state: RoomState, thread: Thread, guest: str) -> bool:
    """A guest can prompt in anyone's thread, so their share is counted across the room."""
    own = [run for run in state.open_runs() if run.author == guest]
    queued_here = sum(run.id in thread.queue for run in own)
    held = sum(run.state is RunState.HELD for run in own)
    threads = {thread.id, *(run.thread_id for run in own)} - {MAIN}
    return max(queued_here, held) >= MAX_QUEUED_PER_GUEST or len(threads) > MAX_THREADS_PER_GUEST


def check_threads_are_on(state: RoomState) -> None:
    if state.options.threads == "off":
        raise Denied(
            "The host has turned threads off. Prompt in the main thread.", reason="threads_off"
        )


def drop_unreviewed(state: RoomState) -> list[ev.Event]:
    """A room that reopens with stricter options must not run what was queued before that."""

    def is_barred(run: Run) -> bool:
        if run.thread_id and state.options.threads == "off":
            return True
        is_unreviewed = run.state is RunState.QUEUED and not run.reviewed
        return state.options.prompts == "review" and run.author != HOST and is_unreviewed

    barred = filter(is_barred, state.open_runs())
    return [event for run in barred for event in finish(state, run, ev.RUN_OUTCOME_REFUSED, by="")]


def start_next(state: RoomState, thread: Thread) -> list[ev.Event]:
    if not (run := thread.next_run(budgets.paused(state))):
        return []
    tainted, apart = thread.taint.is_set or run.author != HOST, bool(run.task or thread.id)
    started = ev.RunStarted(run_id=run.id, author=run.author, tainted=tainted, apart=apart)
    return [ev.Event(actor=AGENT, thread_id=thread.id, run_started=started)]


def abort(state: RoomState, run_id: str, by: str, thread_id: str = MAIN) -> list[ev.Event]:
    named = (run for run in state.open_runs() if run.id == run_id)
    run = next(named, None) if run_id else state.threads[thread_id].run
    if run is None:
        raise NotFound(f"No run {run_id!r} is open." if run_id else "Nothing is running.")
    if state.people.member(by).role != HOST and run.author != by:
        raise Denied("That run is someone else's. Ask them or the host to stop it.")
    return finish(state, run, ev.RUN_OUTCOME_ABORTED, by)


def end_all_of(state: RoomState, member_id: str, by: str) -> list[ev.Event]:
    """End the cards and runs of a member who is losing their seat or their role."""
    events = state.cards.withdraw(lambda card: card.asker == member_id and not card.run_id, by)
    for run in state.open_runs():
        if run.author == member_id:
            events += finish(state, run, ev.RUN_OUTCOME_ABORTED, by)
    return events


def finish(
    state: RoomState, run: Run, outcome: ev.RunOutcome, by: str, error: MoothallError | None = None
) -> list[ev.Event]:
    """End a run wherever it is. Providers refuse a history with a call that lacks its result."""
    # The card of a held prompt is settled by the run's end itself.
    events = state.cards.withdraw(lambda card: card.run_id == run.id and card.id != run.id, by)
    for call in run.calls.values():
        result = ev.ToolFinished(run_id=run.id, call_id=call.call_id, tool=call.tool)
        if call.call_id == run.started_call:
            result.outcome = ev.TOOL_OUTCOME_INTERRUPTED
            result.output = "Interrupted. It may have done part of its work."
        else:
            result.outcome = ev.TOOL_OUTCOME_REFUSED
            result.output = "Not run, because the run ended first."
        events.append(ev.Event(actor=by, thread_id=run.thread_id, tool_finished=result))
    finished = ev.RunFinished(
        run_id=run.id, outcome=outcome, error=error.to_proto() if error else None
    )
    return [*events, ev.Event(actor=by, thread_id=run.thread_id, run_finished=finished)]


def trust(state: RoomState) -> list[ev.Event]:
    if why := state.main.taint.why_permanent:
        raise Conflict(f"{why} For runs without it, start a new room.", reason="lasting_taint")
    if state.main.run and state.main.run.author != HOST:
        raise Conflict("A guest's run is still adding to the context. Let it end, or abort it.")
    return [ev.Event(actor=HOST, context_trusted=ev.ContextTrusted())]


def clear(state: RoomState) -> list[ev.Event]:
    if state.main.run:
        raise Conflict("A run is using the context. Let it end, or abort it.")
    return [ev.Event(actor=HOST, context_cleared=ev.ContextCleared())]


def change_model(state: RoomState, name: str) -> list[ev.Event]:
    if busy := next((thread for thread in state.threads if thread.run), None):
        where = f" in thread {busy.id}" if busy.id else ""
        raise Conflict(f"A run{where} is using the model. Let it end, or abort it.")
    return [ev.Event(actor=HOST, model_changed=ev.ModelChanged(model=name))]
