"""Proposes what outside agents' tasks change in threads, and ends each task with the verdict."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

import structlog

from moothall.cancellation import race
from moothall.errors import Internal, MoothallError
from moothall.v1 import events_pb2 as ev
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.proposals.edits import diffs_of
from moothall_hostd.proposals.proposer import Proposer
from moothall_hostd.room.outside import thread_tasks
from moothall_hostd.room.outside.thread_tasks import Batch
from moothall_hostd.room.state.task_index import Accepted, Stage
from moothall_hostd.runtime.thread_copies import ThreadCopies
from moothall_hostd.workspace.undo.report import shown

_PASSING = ("busy", "checking", "check_stopped", "stopping")
"""The reasons of the errors after which proposing is tried again."""
_RETRY_SECONDS = 5
_log = structlog.get_logger()


@dataclass
class AgentTasks:
    """It goes by the room's state alone, so after a restart it takes up where it stopped."""

    _room: LiveRoom
    _copies: ThreadCopies
    _proposer: Proposer
    _serving: set[tuple[str, Stage]] = field(default_factory=set)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                for key in self._due().keys() - self._serving:
                    self._serving.add(key)
                    group.create_task(self._serve(key))
                await self._room.next_event(lambda event: bool(event.seq))

    def _due(self) -> dict[tuple[str, Stage], Batch]:
        return {(x.thread_id, x.stage): x for x in thread_tasks.due(self._room.state)}

    async def _serve(self, key: tuple[str, Stage]) -> None:
        # A room that takes no more events is stopping, and says why itself.
        with suppress(MoothallError):
            while batch := self._due().get(key):
                step = self._propose if batch.stage is Stage.RAN else self._complete
                self._room.commit(await step(batch))
        self._serving.remove(key)

    async def _propose(self, batch: Batch) -> list[ev.Event]:
        state = self._room.state
        if not state.threads[batch.thread_id].has_copy:
            return thread_tasks.unchanged(state, batch)
        try:
            snapshot = await self._copies.snapshot(batch.thread_id)
            if thread_tasks.was_proposed(state, batch.thread_id, snapshot.tree):
                return thread_tasks.nothing_new(state, batch)
            await self._proposer.propose(batch.thread_id, batch.pass_id)
        except MoothallError as error:
            if error.reason == "nothing_changed":
                return thread_tasks.unchanged(state, batch)
            if error.reason not in _PASSING:
                return thread_tasks.not_proposed(state, batch, error)
            news = self._room.next_event(lambda event: event.thread_id == batch.thread_id)
            await race(news, self._room.clock.sleep(_RETRY_SECONDS))
            return []
        except Exception as error:
            self._log_failure(error)
            failure = Internal("Proposing failed. The host's terminal has the cause.")
            return thread_tasks.not_proposed(state, batch, failure)
        return thread_tasks.proposed(state, batch)

    async def _complete(self, batch: Batch) -> list[ev.Event]:
        """The diff goes in the log, since the thread's files do not outlast the thread."""
        state, copies, diff, cut = self._room.state, self._copies, "", True
        assert batch.accepted
        if state.threads.get(batch.thread_id):
            try:
                diff, cut = await copies.run(self._diff_of, batch.accepted)
            except Exception as error:
                self._log_failure(error)
        return thread_tasks.completed(state, batch, diff, cut=cut)

    def _log_failure(self, error: Exception) -> None:
        """If it stopped the room, it would do so again after each restart."""
        _log.error("a step of a task failed", cause=self._room.redactor.redact(repr(error)))

    def _diff_of(self, accepted: Accepted) -> tuple[str, bool]:
        copies, paths = self._copies.copies, set(accepted.decided.paths)
        masks = self._copies.of(accepted.opened.thread_id).masks()
        # If the host closes the thread at once, its objects must wait.
        with copies.store.in_use():
            diffs = diffs_of(copies.store, accepted.opened)
            taken = [each for each in diffs if not paths or shown(each.path) in paths]
            patches, more = copies.pager.page(taken, masks, 0)
        return "".join(patch.diff for patch in patches), more
