"""The record of threads, leave to run and proposals: a fold over stored events."""

from collections.abc import Callable

from moothall.v1 import events_pb2 as ev
from moothall.v1 import proposal_pb2 as pb
from moothall.v1.record_pb2 import Act, LeaveRecord, ProposalRecord, ThreadRecord
from moothall.v1.thread_pb2 import LeaveGiven, LeaveRevoked, ThreadClosed, ThreadStarted
from moothall.v1.undo_pb2 import RunChanged, RunRedone, RunUndone
from moothall_hostd.storage.record_detail import Detail


class ThreadRecords:
    """What was done with each thread and proposal, and by whom. Each list has the latest last."""

    def __init__(self, detail: Detail, act_of: Callable[[str, ev.Event], Act]) -> None:
        """`act_of` names a member, at the time of an event."""
        self.threads: dict[str, ThreadRecord] = {}
        self.proposals: dict[str, ProposalRecord] = {}
        self.leaves: list[LeaveRecord] = []
        self._detail, self._act_of = detail, act_of
        self._open: dict[str, ProposalRecord] = {}
        """By thread."""

    def apply(self, body: object, event: ev.Event) -> None:
        match body:
            case ThreadStarted():
                started = self._act_of(body.owner, event)
                self.threads[body.thread_id] = ThreadRecord(
                    thread_id=body.thread_id, started=started
                )
            case ev.PromptQueued() if thread := self.threads.get(event.thread_id):
                thread.prompt = thread.prompt or self._detail.text(body.text)
            case ThreadClosed():
                self.threads[body.thread_id].closed.CopyFrom(self._act(event))
                self.threads[body.thread_id].reason = body.reason
                if proposal := self._open.pop(body.thread_id, None):
                    proposal.voided.CopyFrom(self._act(event))
            case LeaveGiven() | LeaveRevoked():
                self.leaves.append(self._leave(body, event))
            case pb.ProposalOpened():
                self._add_proposal(body, event)
            case pb.ProposalSeen() | pb.ProposalCommented() | pb.ProposalDecided():
                self._review(self.proposals[body.proposal_id], body, event)
            case RunChanged() | RunUndone() | RunRedone() if body.run_id in self.proposals:
                self._detail.note_change(self.proposals[body.run_id], body, self._act(event))
            case ev.RoomForked():
                for proposal in self.proposals.values():
                    proposal.copied_from = proposal.copied_from or body.source

    def _leave(self, body: LeaveGiven | LeaveRevoked, event: ev.Event) -> LeaveRecord:
        return LeaveRecord(
            decided=self._act(event),
            member=self._act_of(body.member_id, event),
            thread_id=body.thread_id if isinstance(body, LeaveGiven) else "",
            revoked=isinstance(body, LeaveRevoked),
        )

    def _add_proposal(self, opened: pb.ProposalOpened, event: ev.Event) -> None:
        if earlier := self._open.get(opened.thread_id):
            earlier.replaced_by = opened.proposal_id
        record = ProposalRecord(proposed=self._act(event), file_count=len(opened.files))
        record.opened.CopyFrom(self._detail.proposal(opened))
        self.proposals[opened.proposal_id] = self._open[opened.thread_id] = record

    def _review(self, record: ProposalRecord, body: object, event: ev.Event) -> None:
        match body:
            case pb.ProposalSeen():
                record.seen.CopyFrom(self._act(event))
            case pb.ProposalCommented() if self._detail.is_full(record.comments):
                record.comments_left_out += 1
            case pb.ProposalCommented():
                added = record.comments.add(commented=self._act(event), comment=body)
                added.comment.text = self._detail.text(body.text)
            case pb.ProposalDecided():
                del self._open[body.thread_id]
                record.decided.CopyFrom(self._act(event))
                record.decision.CopyFrom(body)
                record.decision.reason = self._detail.text(body.reason)
                record.decision.paths[:] = self._detail.items(body.paths)

    def _act(self, event: ev.Event) -> Act:
        return self._act_of(event.actor, event)
