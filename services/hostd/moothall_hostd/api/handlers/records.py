"""The record of the room's runs, for anyone who could have watched them."""

from collections.abc import Sequence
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
        runs = self.run_records.runs
        if not request.run_id:
            latest = [runs[each] for each in islice(reversed(runs), _LATEST)]
            return rpc.ListRecordResponse(runs=latest[::-1])
        if request.run_id not in runs:
            raise NotFound(f"There is no run {request.run_id!r}. Give an id such as r1, or none.")
        return rpc.ListRecordResponse(runs=[runs[request.run_id]])
