"""The record of the room's runs, threads and proposals, for anyone who could have watched them."""

from collections.abc import Reversible, Sequence
from itertools import islice

from moothall.checkpoint.caller import Caller
from moothall.errors import NotFound
from moothall.v1 import events_pb2 as ev
from moothall.v1 import record_pb2 as rpc
from moothall_hostd.storage.run_records import RunRecords

_LATEST = 10


class RecordHandlers:
    """The operation `record.list`, with the fold of the log that it answers from."""

    def __init__(self) -> None:
        self.run_records = RunRecords(brief=True)

    def hear(self, events: Sequence[ev.Event]) -> None:
        """As a listener, since the room's state has the open card with its secrets in it."""
        for event in events:
            if event.seq:
                self.run_records.apply(event)

    async def list_record(
        self, caller: Caller, request: rpc.ListRecordRequest
    ) -> rpc.ListRecordResponse:
        runs, of_threads = self.run_records.runs, self.run_records.of_threads
        wanted = request.run_id
        if wanted in runs:
            return rpc.ListRecordResponse(runs=[runs[wanted]])
        if wanted in of_threads.proposals:
            return rpc.ListRecordResponse(proposals=[of_threads.proposals[wanted]])
        if wanted and wanted not in of_threads.threads:
            raise NotFound(
                f"There is no run, thread or proposal {wanted!r}. Give an id such as r1, or none."
            )
        return self._latest(wanted)

    def _latest(self, thread_id: str) -> rpc.ListRecordResponse:
        """Of one thread, or with no id of the whole room."""
        runs, of_threads = self.run_records.runs, self.run_records.of_threads
        run_ids: Reversible[str] = runs
        threads, proposals = [*of_threads.threads.values()], [*of_threads.proposals.values()]
        leaves = of_threads.leaves
        if thread_id:
            run_ids = self.run_records.run_ids_in[thread_id]
            threads = [of_threads.threads[thread_id]]
            proposals = [each for each in proposals if each.opened.thread_id == thread_id]
            leaves = [each for each in leaves if each.thread_id in ("", thread_id)]
        return rpc.ListRecordResponse(
            runs=[runs[each] for each in islice(reversed(run_ids), _LATEST)][::-1],
            threads=threads[-_LATEST:],
            leaves=leaves[-_LATEST:],
            proposals=proposals[-_LATEST:],
        )
