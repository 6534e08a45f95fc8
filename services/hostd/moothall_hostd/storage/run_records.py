"""Each run's record: a fold over stored events, which needs none that an export withholds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from moothall.v1 import events_pb2 as ev
from moothall.v1.budget_pb2 import Spending
from moothall.v1.record_pb2 import Act, CallRecord, RunRecord
from moothall.v1.undo_pb2 import RunChanged, RunRedone, RunUndone
from moothall_hostd.room.cards.network import name_on
from moothall_hostd.room.state.spending import UsageReader, add
from moothall_hostd.room.types import HOST, body_of
from moothall_hostd.storage.record_detail import Detail
from moothall_hostd.storage.thread_records import ThreadRecords


class Runs(Mapping[str, RunRecord]):
    """Run records by id, the latest last. A finished one is kept encoded, to save memory."""

    def __init__(self) -> None:
        self._kept: dict[str, RunRecord | bytes] = {}

    def __getitem__(self, run_id: str) -> RunRecord:
        kept = self._kept[run_id]
        return RunRecord.FromString(kept) if isinstance(kept, bytes) else kept

    def __iter__(self) -> Iterator[str]:
        return iter(self._kept)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._kept)

    def __len__(self) -> int:
        return len(self._kept)

    def keep(self, run: RunRecord) -> None:
        self._kept[run.run_id] = run.SerializeToString() if run.HasField("ended") else run

    @contextmanager
    def changing(self, run_id: str) -> Iterator[RunRecord]:
        yield (run := self[run_id])
        self.keep(run)


class RunRecords:
    """Each run's record and what was spent, folded from stored events."""

    def __init__(self, *, brief: bool = False) -> None:
        """A `brief` record is small enough for hostd to keep, and to send."""
        self.runs = Runs()
        self.run_ids_in: defaultdict[str, list[str]] = defaultdict(list)
        """By thread."""
        self.total = Spending()
        self.by_member: defaultdict[str, Spending] = defaultdict(Spending)
        """Briefings are under the empty id."""
        self.people: defaultdict[str, Act] = defaultdict(Act)
        self._detail = Detail(brief)
        self.of_threads = ThreadRecords(self._detail, self._act_of)
        self._usage = UsageReader()
        self._cards: dict[str, CallRecord] = {}
        self._calls: dict[tuple[str, str], CallRecord] = {}
        """By run and call."""
        self._since_fork: list[str] = []

    def apply(self, event: ev.Event) -> None:
        body = body_of(event)
        if charge := self._usage.charge(body):
            add(self.total, charge.usage)
            add(self.by_member[charge.member_id], charge.usage)
            if charge.run_id in self.runs:
                with self.runs.changing(charge.run_id) as run:
                    add(run.spent, charge.usage)
        self.of_threads.apply(body, event)
        match body:
            case ev.RoomOpened():
                self.people[HOST] = Act(name=body.host_name, role=HOST)
            case ev.MemberJoined():
                teammate = body.teammate if body.HasField("teammate") else None
                # A guest's later roles are private, so only the kind of seat is told.
                role = "guest" if body.role in ("viewer", "participant") else body.role
                self.people[body.member_id] = Act(name=body.name, role=role, teammate=teammate)
            case ev.MemberLeft() if self._detail.is_brief:
                self.people.pop(body.member_id, None)
            case ev.RoomForked():
                while self._since_fork:
                    with self.runs.changing(self._since_fork.pop()) as run:
                        run.copied_from = body.source
            case ev.PromptQueued():
                queued = RunRecord(run_id=body.run_id, proposed=self._act(event), spent=Spending())
                queued.prompt, queued.signer = self._detail.text(body.text), body.task.signer
                queued.thread_id = event.thread_id
                self.runs.keep(queued)
                self.run_ids_in[event.thread_id].append(body.run_id)
                self._since_fork.append(body.run_id)
            case ev.ApprovalDecided() if call := self._cards.pop(body.approval_id, None):
                call.decided.CopyFrom(self._act(event))
                call.decision.CopyFrom(body)
                call.decision.reason = self._detail.text(body.reason)
            case _ if getattr(body, "run_id", "") in self.runs:
                with self.runs.changing(body.run_id) as run:
                    self._apply_to_run(run, body, event)

    def _apply_to_run(self, run: RunRecord, body: object, event: ev.Event) -> None:
        match body:
            case ev.PromptPassed():
                run.passed.CopyFrom(self._act(event))
            case ev.ApprovalRequested() if body.network_host:
                # It comes while its command runs, and the outcome belongs to that command's record.
                call = self._add_call(run, body, f"connect to {name_on(body)}")
                call.approval_id, self._cards[body.approval_id] = body.approval_id, call
            case ev.ApprovalRequested():
                mcp = body.mcp_server and f"{body.mcp_server}/{body.mcp_tool}"
                call = self._add_call(run, body, body.command or body.path or body.recipient or mcp)
                call.approval_id = body.approval_id
                call.shown = "" if self._detail.is_brief else body.diff or body.message
                self._cards[body.approval_id] = self._calls[run.run_id, body.call_id] = call
            case ev.ToolStarted() if not body.approval_id:
                call = self._calls[run.run_id, body.call_id] = self._add_call(
                    run, body, body.subject
                )
                call.reason = self._detail.text(body.reason)
            case ev.ToolFinished() if done := self._calls.pop((run.run_id, body.call_id), None):
                done.outcome = body.outcome
                if body.HasField("change"):
                    done.change.CopyFrom(body.change)
                    if self._detail.is_brief:
                        done.change.ClearField("diff")
            case ev.RunFinished():
                run.ended.CopyFrom(self._act(event))
                run.outcome, run.error = body.outcome, self._detail.text(body.error.message)
            case RunChanged() | RunUndone() | RunRedone():
                self._detail.note_change(run, body, self._act(event))

    def _add_call(
        self, run: RunRecord, body: ev.ApprovalRequested | ev.ToolStarted, subject: str
    ) -> CallRecord:
        if self._detail.is_full(run.calls):
            # Those that someone had to answer are the last to give way.
            del run.calls[next((n for n, x in enumerate(run.calls) if not x.approval_id), 0)]
            run.calls_left_out += 1
        return run.calls.add(
            call_id=body.call_id, tool=body.tool, subject=self._detail.text(subject)
        )

    def _act(self, event: ev.Event) -> Act:
        return self._act_of(event.actor, event)

    def _act_of(self, member_id: str, event: ev.Event) -> Act:
        act = Act(member_id=member_id, at=event.at)
        act.MergeFrom(self.people[member_id])
        return act
