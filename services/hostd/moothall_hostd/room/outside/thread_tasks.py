"""What becomes of an outside agent's task in a thread, once its run has ended."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from moothall.errors import MoothallError
from moothall.v1 import events_pb2 as ev
from moothall.v1 import task_pb2 as tasks
from moothall.v1.proposal_pb2 import VERDICT_BRANCH, VERDICT_RETURN
from moothall_hostd.room.proposals import verdicts
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.task_index import Accepted, Stage, TaskEntry
from moothall_hostd.room.threads import runs
from moothall_hostd.room.types import AGENT, HOST, event_of

# Any other message could name something of the host's.
_SAFE_TO_TELL = ("too_large", "conflict_markers", "too_many_proposals")
_CANCELLED = "The agent cancelled its task."


@dataclass(frozen=True)
class Batch:
    """The tasks of one thread that need the same next step. One proposal can carry several."""

    pass_id: str
    thread_id: str
    stage: Stage
    task_ids: tuple[str, ...]
    accepted: Accepted | None = None


def due(state: RoomState) -> Iterator[Batch]:
    """The tasks that wait for hostd: to be proposed, or to be given their diff."""
    for pass_id, account in state.accounts.items():
        for thread_id in {entry.thread_id for entry in account.open.values() if entry.thread_id}:
            entries, thread = account.open_in(thread_id), state.threads.get(thread_id)
            ran = tuple(x.id for x in entries if x.stage is Stage.RAN)
            if ran and thread and not thread.run:
                yield Batch(pass_id, thread_id, Stage.RAN, ran)
            if accepted := next((x.accepted for x in entries if x.accepted), None):
                same = tuple(x.id for x in entries if x.accepted is accepted)
                yield Batch(pass_id, thread_id, Stage.ACCEPTED, same, accepted)


def was_proposed(state: RoomState, thread_id: str, tree_id: str) -> bool:
    """Whether the host has had these very files put to them, and has not asked for more."""
    review = state.proposals.by_thread.get(thread_id)
    if not review or review.latest_tree_id != tree_id:
        return False
    return not (review.decided and review.decided.verdict == VERDICT_RETURN)


def nothing_new(state: RoomState, batch: Batch) -> list[ev.Event]:
    """An open proposal that no task waits for is this one's: the host made it, or hostd died."""
    is_own = state.proposals.open_id(batch.thread_id) and not _awaiting_verdict(state, batch)
    return proposed(state, batch) if is_own and _left(state, batch) else unchanged(state, batch)


def unchanged(state: RoomState, batch: Batch) -> list[ev.Event]:
    refused = _change(state, batch, tasks.TASK_STATE_REJECTED, lambda x: x.was_refused)
    return refused + _change(state, batch, tasks.TASK_STATE_COMPLETED, lambda x: not x.was_refused)


def proposed(state: RoomState, batch: Batch) -> list[ev.Event]:
    if _left(state, batch) or _awaiting_verdict(state, batch):
        status = "Waiting for the host to review its changes."
        return _change(state, batch, tasks.TASK_STATE_WAITING, status=status)
    if batch.pass_id not in state.accounts:
        return []
    # It was cancelled while the host's check ran.
    return verdicts.withdraw(state, batch.thread_id, batch.pass_id, _CANCELLED)


def not_proposed(state: RoomState, batch: Batch, error: MoothallError) -> list[ev.Event]:
    why = error.message if error.reason in _SAFE_TO_TELL else "The room's host can see why."
    status = f"Its changes could not be proposed. {why}"
    events = _change(state, batch, tasks.TASK_STATE_FAILED, status=status)
    for event in events:
        event.task_changed.error.CopyFrom(error.to_proto())
    return events


def completed(state: RoomState, batch: Batch, diff: str, *, cut: bool) -> list[ev.Event]:
    assert batch.accepted
    decided = batch.accepted.decided
    what = "some of its changes" if decided.paths else "its changes"
    done = f"made a branch of {what}" if decided.verdict == VERDICT_BRANCH else f"applied {what}"
    events = _change(state, batch, tasks.TASK_STATE_COMPLETED, status=f"The host {done}.")
    for event in events:
        event.task_changed.diff, event.task_changed.cut = diff, cut
    return events


def cancel(state: RoomState, entry: TaskEntry, by: str) -> list[ev.Event]:
    """Its run is the host's, if they returned it. What it has changed stays in the thread."""
    batch = Batch(by, entry.thread_id, entry.stage, (entry.id,))
    events = _change(state, batch, tasks.TASK_STATE_CANCELED, actor=by)
    others = [x for x in state.accounts[by].open_in(entry.thread_id) if x is not entry]
    run = state.threads[entry.thread_id].find(entry.run_id)
    if run and all(each.run_id != run.id for each in others):
        events += runs.finish(state, run, ev.RUN_OUTCOME_ABORTED, by)
    if _awaiting_verdict(state, batch) == [entry]:
        events += verdicts.withdraw(state, entry.thread_id, by, _CANCELLED)
    return events


def _open(state: RoomState, batch: Batch) -> list[TaskEntry]:
    """There are none once the pass has been revoked."""
    account = state.accounts.get(batch.pass_id)
    return account.open_in(batch.thread_id) if account else []


def _left(state: RoomState, batch: Batch) -> list[TaskEntry]:
    """Those of the batch that have not moved on since it was made."""
    return [x for x in _open(state, batch) if x.id in batch.task_ids and x.stage is batch.stage]


def _awaiting_verdict(state: RoomState, batch: Batch) -> list[TaskEntry]:
    return [entry for entry in _open(state, batch) if entry.stage is Stage.PROPOSED]


def _change(
    state: RoomState,
    batch: Batch,
    to: tasks.TaskState,
    which: Callable[[TaskEntry], bool] = lambda _entry: True,
    *,
    status: str = "",
    actor: str = AGENT,
) -> list[ev.Event]:
    if not (ids := [entry.id for entry in _left(state, batch) if which(entry)]):
        return []
    changed = ev.TaskChanged(member_id=batch.pass_id, task_id=ids, state=to, status=status)
    return [event_of(changed, actor, [HOST], batch.thread_id)]
