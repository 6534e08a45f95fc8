"""What a thread has changed in its copy, and updating that copy."""

import asyncio
from dataclasses import dataclass

from moothall.checkpoint.caller import Caller
from moothall.errors import Restricted
from moothall.v1 import events_pb2 as ev
from moothall.v1 import thread_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.copies import patches
from moothall_hostd.copies.copy import Copy
from moothall_hostd.copies.scanner import Snapshot
from moothall_hostd.redaction.events import redact_fields
from moothall_hostd.room.threads import lifecycle, updates
from moothall_hostd.runtime.thread_copies import ThreadCopies

MAX_FILES = 2000
_MAX_NAMES_BYTES = 256 << 10


@dataclass
class CopyHandlers(Handlers):
    """The operations `thread.diff` and `thread.update`."""

    _copies: ThreadCopies

    async def diff_thread(
        self, caller: Caller, request: rpc.DiffThreadRequest
    ) -> rpc.DiffThreadResponse:
        copy = self._copies.of(request.thread_id)
        # Later pages go on from the first, whatever the thread has changed since.
        snapshot = copy.latest if request.page else None
        snapshot = snapshot or await self._copies.snapshot(request.thread_id)
        return await self._copies.run(self._page, copy, snapshot, request.page)

    async def update_thread(
        self, caller: Caller, request: rpc.UpdateThreadRequest
    ) -> rpc.UpdateThreadResponse:
        thread_id = lifecycle.managed_by(self._state, request.thread_id, caller.id).id

        async def once() -> list[ev.Event]:
            if earlier := self._once(caller, request, lambda _: []):
                return earlier
            updated, by = await self._copies.update(thread_id), caller.id
            return self._once(caller, request, updates.finish, thread_id, updated, by, self._now())

        # What was changed must be logged, even if the caller has gone meanwhile.
        updated, *queued = await asyncio.shield(once())
        run_id = queued[0].prompt_queued.run_id if queued else ""
        return rpc.UpdateThreadResponse(updated=updated.thread_updated, run_id=run_id)

    def _page(self, copy: Copy, snapshot: Snapshot, number: int) -> rpc.DiffThreadResponse:
        copies, diffs = self._copies.copies, patches.file_diffs(snapshot.changes)
        names = sum(len(each.path) + len(each.old_path) for each in diffs)
        if len(diffs) > MAX_FILES or names > _MAX_NAMES_BYTES:
            raise Restricted(
                f"The thread has changed {len(diffs):,} files, too many to show. "
                "Have it delete what it generated, or name that in a .gitignore."
            )
        response, masks = rpc.DiffThreadResponse(), copy.masks()
        page, response.more = copies.pager.page(diffs, masks, number)
        response.patches.extend(page)
        if not number:
            response.files.extend(patches.describe(copies.store, diffs))
            response.left_out.extend(patches.left_out(snapshot.left_out))
            # A command can put a secret in a name.
            for each in (*response.files, *response.left_out):
                redact_fields(each, masks.for_typed_text)
        return response
