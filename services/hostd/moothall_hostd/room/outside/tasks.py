"""An outside agent's prompts. Each is a tainted run that only its own pass can ask after."""

from moothall.errors import Conflict, Denied, NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.outside import thread_tasks
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.task_index import AgentAccount, Stage, TaskEntry
from moothall_hostd.room.threads import lifecycle, runs

MAX_HOPS = 3
MAX_OPEN = 100
"""Of one pass. In threads, tasks can wait for a verdict without being in any queue."""


def account_of(state: RoomState, member_id: str) -> AgentAccount:
    return state.accounts.get(member_id, AgentAccount())


def find(state: RoomState, task_id: str, by: str) -> TaskEntry:
    entry = account_of(state, by).tasks.get(task_id)
    if entry is None:
        raise NotFound("This pass has no such task. task.list has its own.", reason="no_task")
    return entry


def send(
    state: RoomState, text: str, task: ev.TaskOrigin, by: str, mark: str, now: float
) -> list[ev.Event]:
    """A signature has been checked by now. `mark` is what this room adds to `via`."""
    agent, account = state.people.member(by, "agent"), account_of(state, by)
    if (agent.terms.signed and not task.signer) or agent.terms.signer not in ("", task.signer):
        whose = "the key that the host named" if agent.terms.signer else "a P-384 key"
        raise Denied(f"This pass takes only messages signed with {whose}.", reason="unsigned")
    if task.signer and task.nonce in account.nonces:
        raise Denied("The signature has been used. Sign the message anew.", reason="bad_signature")
    if mark in task.via or task.hops > MAX_HOPS:
        raise Denied(
            f"The work has come from this room, or through more than {MAX_HOPS}. It stops here.",
            reason="loop",
        )
    if task.task_id in account.tasks:
        return []
    if len(account.open) >= MAX_OPEN:
        raise Restricted(f"{MAX_OPEN} tasks are open. Wait for one to end.", reason="queue_full")
    events = _queue(state, text, task.context_id, agent, now)
    events[-1].prompt_queued.task.CopyFrom(task)
    return events


def _queue(
    state: RoomState, text: str, context_id: str, agent: ev.MemberJoined, now: float
) -> list[ev.Event]:
    if not agent.terms.thread:
        return runs.queue(state, state.main, text, agent, now)
    for thread in state.threads.in_copies():
        if (thread.owner, thread.context_id) == (agent.member_id, context_id):
            return runs.queue(state, thread, text, agent, now)
    return lifecycle.start_for(state, text, agent, now, context_id)


def cancel(state: RoomState, task_id: str, by: str) -> list[ev.Event]:
    entry = find(state, task_id, by)
    if entry.is_final or entry.stage is Stage.ACCEPTED:
        raise Conflict("The task has ended already.", reason="task_ended")
    if entry.thread_id:
        return thread_tasks.cancel(state, entry, by)
    return runs.abort(state, entry.run_id, by)
