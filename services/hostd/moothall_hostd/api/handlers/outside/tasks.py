"""What an outside agent may do: hand over a task, and ask after its own."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field

from moothall import signatures
from moothall.checkpoint.caller import Caller
from moothall.errors import Restricted, Unauthenticated
from moothall.link import short_name
from moothall.team.keys import fingerprint
from moothall.team.trust import read_certificate
from moothall.v1 import events_pb2 as ev
from moothall.v1 import task_pb2 as rpc
from moothall.v1.team_pb2 import Teammate
from moothall.v1.undo_pb2 import RunChanged
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.api.handlers.outside.passes import pass_of
from moothall_hostd.live.fair_queue import FairQueue
from moothall_hostd.room.outside import tasks
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.task_index import TaskEntry
from moothall_hostd.room.types import seconds, timestamp
from moothall_hostd.runtime.thread_pruner import ThreadPruner
from moothall_hostd.team.team_connection import TeamConnection
from moothall_hostd.tools.a2a.tool import mark_of

MAX_TEXT_BYTES = 200_000
PAGE_TASKS = 50
_PAGE_BYTES = 256 << 10
_NO_THREAD = (
    "There is no room for another context, and each of this pass's holds unfinished work. Go on in "
    "one of them, cancel its task or wait for the host's verdict, and then send this again."
)
# A failure's own message can name the host's provider, so it stays in the room.
_STATUS = {
    rpc.TASK_STATE_QUEUED: "Waiting for its turn.",
    rpc.TASK_STATE_WAITING: "Waiting for the host.",
    rpc.TASK_STATE_WORKING: "Working.",
    rpc.TASK_STATE_COMPLETED: "Done.",
    rpc.TASK_STATE_REJECTED: "The host refused, or did not answer in time.",
    rpc.TASK_STATE_CANCELED: "Stopped before its end.",
    rpc.TASK_STATE_FAILED: "The run failed or was interrupted. The room's host can see why.",
}


@dataclass
class TaskHandlers(Handlers):
    """The `task.*` operations."""

    _team: TeamConnection | None
    _pruner: ThreadPruner
    _readers: FairQueue = field(default_factory=FairQueue)

    async def send_task(self, caller: Caller, request: rpc.SendTaskRequest) -> rpc.SendTaskResponse:
        handle = pass_of(self._room.identity, self._state.people.member(caller.id)).handle
        task = ev.TaskOrigin(
            task_id=_made_id("task", handle, request.message_id),
            context_id=request.context_id or _made_id("context", handle, request.message_id),
            message_id=request.message_id,
        )

        def rule(state: RoomState) -> list[ev.Event]:
            now, mark = self._now(), mark_of(self._room.identity)
            if request.HasField("signature"):
                task.MergeFrom(self._signed(request, handle, now))
            return tasks.send(state, request.text, task, caller.id, mark, now)

        while True:
            try:
                self._once(caller, request, rule)
                return rpc.SendTaskResponse(task=self._whole(task.task_id, caller))
            except Restricted as error:
                if error.reason != "too_many_threads":
                    raise
            # A pass cannot close threads, so hostd does that for it.
            if not await self._pruner.make_room_for(caller.id):
                raise Restricted(_NO_THREAD, reason="too_many_threads")

    async def get_task(self, caller: Caller, request: rpc.GetTaskRequest) -> rpc.GetTaskResponse:
        await self._turn_to_read(caller)
        return rpc.GetTaskResponse(task=self._whole(request.task_id, caller))

    async def cancel_task(
        self, caller: Caller, request: rpc.CancelTaskRequest
    ) -> rpc.CancelTaskResponse:
        self._once(caller, request, tasks.cancel, request.task_id, caller.id)
        return rpc.CancelTaskResponse(task=self._whole(request.task_id, caller))

    async def list_tasks(
        self, caller: Caller, request: rpc.ListTasksRequest
    ) -> rpc.ListTasksResponse:
        await self._turn_to_read(caller)
        since, states = seconds(request.updated_since), set(request.states)
        wanted = [
            entry
            for entry in tasks.account_of(self._state, caller.id).tasks.values()
            if request.context_id in ("", entry.origin.context_id)
            if entry.changed_at >= since and (not states or entry.state in states)
        ]
        # A place in the pass's own list, as a seq would tell how busy the room is.
        start = int(request.after or 0)
        page, size = rpc.ListTasksResponse(total=len(wanted)), 0
        for entry in sorted(wanted, key=lambda each: -each.changed)[start:]:
            if len(page.tasks) == (request.page_size or PAGE_TASKS) or size > _PAGE_BYTES:
                page.next = str(start + len(page.tasks))
                break
            page.tasks.append(self._with_texts(entry) if request.whole else _brief(entry))
            size += page.tasks[-1].ByteSize()
        return page

    async def watch_task(
        self, caller: Caller, request: rpc.WatchTaskRequest
    ) -> AsyncIterator[rpc.WatchTaskResponse]:
        await self._turn_to_read(caller)
        entry = tasks.find(self._state, request.task_id, caller.id)
        while True:
            told, is_final = entry.changed, entry.is_final
            yield rpc.WatchTaskResponse(task=self._with_texts(entry))
            if is_final:
                return
            while entry.changed == told:
                await self._room.next_event(lambda event: bool(event.seq))

    async def _turn_to_read(self, caller: Caller) -> None:
        await self._readers.take(caller.id)
        # The pass may have run out while the machine slept, and its timer with it.
        self._room.lapse()
        self._state.people.member(caller.id)

    def _signed(self, request: rpc.SendTaskRequest, handle: str, now: float) -> ev.TaskOrigin:
        said = signatures.check(request, handle, now)
        return ev.TaskOrigin(
            signer=fingerprint(request.signature.key),
            teammate=self._teammate(request.signature, now),
            nonce=said.nonce,
            hops=said.hops,
            via=said.via,
        )

    def _teammate(self, signature: rpc.AgentSignature, now: float) -> Teammate | None:
        """Another team's certificate is no fault. The host is then shown the key alone."""
        if self._team:
            with suppress(Unauthenticated):
                team_key = self._team.device.membership.team_key
                certified = read_certificate(team_key, signature.certificate, now)
                who = Teammate(
                    team=certified.team, name=certified.name, device=fingerprint(signature.key)
                )
                if certified.device_key == signature.key and self._team.roster.holds(who):
                    return who
        return None

    def _whole(self, task_id: str, caller: Caller) -> rpc.Task:
        return self._with_texts(tasks.find(self._state, task_id, caller.id))

    def _with_texts(self, entry: TaskEntry) -> rpc.Task:
        task, stored = _brief(entry), self._room.stored
        reply = "".join(stored(seq).message_finished.text for seq in entry.reply).encode()
        whole = self._whole_diff(entry)
        diff = whole.diff.encode() if whole else b""
        # While it runs, or if a snapshot failed, the approved writes are all that is known.
        for card in () if whole else entry.writes:
            if len(diff) <= MAX_TEXT_BYTES:
                diff += stored(card).approval_requested.diff.encode()
        task.prompt = stored(entry.prompt).prompt_queued.text
        task.reply, task.diff = (x[:MAX_TEXT_BYTES].decode(errors="ignore") for x in (reply, diff))
        task.truncated = max(len(reply), len(diff)) > MAX_TEXT_BYTES
        task.truncated |= bool(whole and whole.cut)
        return task

    def _whole_diff(self, entry: TaskEntry) -> RunChanged | ev.TaskChanged | None:
        if entry.diff:
            return self._room.stored(entry.diff).task_changed
        changed = self._state.changes.by_run.get(entry.run_id)
        return (
            self._room.stored(changed.seq).run_changed if changed and not changed.problem else None
        )


def _brief(entry: TaskEntry) -> rpc.Task:
    return rpc.Task(
        task_id=entry.origin.task_id,
        context_id=entry.origin.context_id,
        message_id=entry.origin.message_id,
        state=entry.state,
        status=entry.status or _STATUS[entry.state],
        updated_at=timestamp(entry.changed_at),
    )


def _made_id(kind: str, handle: str, message_id: str) -> str:
    return short_name(hashlib.sha256(f"{kind} {handle} {message_id}".encode()).digest())
