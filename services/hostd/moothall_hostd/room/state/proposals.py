"""The proposals that wait for the host, and what the host has looked at."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from moothall.errors import Conflict, NotFound
from moothall.v1 import events_pb2 as ev
from moothall.v1 import proposal_pb2 as pb
from moothall.v1.thread_pb2 import ThreadClosed, ThreadStarted, ThreadUpdated
from moothall.v1.undo_pb2 import RunRedone, RunUndone
from moothall_hostd.room.state.people import People
from moothall_hostd.room.types import DEVICE, HOST

_ENDINGS = {
    pb.VERDICT_APPLY: "has been applied",
    pb.VERDICT_BRANCH: "has been made a branch",
    pb.VERDICT_RETURN: "has been returned to its thread",
    pb.VERDICT_DECLINE: "has been declined",
}


@dataclass(frozen=True)
class Comment:
    """A comment, with its author as they were when they wrote it."""

    member_id: str
    name: str
    role: str
    body: pb.ProposalCommented

    @property
    def is_a_guests(self) -> bool:
        return self.role not in (HOST, DEVICE)

    def worded(self) -> str:
        """For the thread's agent."""
        place = json.dumps(self.body.path, ensure_ascii=False) if self.body.path else "the proposal"
        line = f", line {self.body.line}" if self.body.line else ""
        return f"On {place}{line}: {self.body.text}"


@dataclass
class Proposal:
    """A thread's changes as they were put to the host."""

    opened: pb.ProposalOpened
    owner_name: str
    seen_before: pb.ProposalOpened | None
    """The thread's proposal that the host had last looked at when this one was made."""
    comments: list[Comment] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.opened.proposal_id

    @property
    def thread_id(self) -> str:
        return self.opened.thread_id


@dataclass(frozen=True)
class BaseMove:
    """The workspace took some of a proposal's files, or with `backwards` gave them up again."""

    opened: pb.ProposalOpened
    paths: Sequence[str]
    """Empty for all of them."""
    backwards: bool = False


@dataclass
class ThreadReview:
    """How far the review of one thread has come."""

    owner_name: str
    """It is kept here because a proposal outlives its owner's seat."""
    open: Proposal | None = None
    latest_id: str = ""
    latest_tree_id: str = ""
    decided: pb.ProposalDecided | None = None
    """The verdict on the latest proposal."""
    looked_at: dict[str, pb.ProposalOpened] = field(default_factory=dict)
    """The last two that the host looked at, by id, the latest last."""
    count: int = 0
    applied: dict[str, BaseMove] = field(default_factory=dict)
    """By the proposal's id."""
    base_moves: list[BaseMove] = field(default_factory=list)
    """Those since the thread's copy was last updated."""


@dataclass
class Proposals:
    """The open proposals. A thread has at most one."""

    by_thread: dict[str, ThreadReview] = field(default_factory=dict)
    _ended: dict[str, str] = field(default_factory=dict)
    """How each of the others ended, by its id."""

    def __iter__(self) -> Iterator[Proposal]:
        return (review.open for review in self.by_thread.values() if review.open)

    def __getitem__(self, proposal_id: str) -> Proposal:
        if found := next((each for each in self if each.id == proposal_id), None):
            return found
        if ending := self._ended.get(proposal_id):
            raise Conflict(f"Proposal {proposal_id} {ending}.", reason="proposal_ended")
        raise NotFound(
            f"There is no proposal {proposal_id[:40]!r}. /threads lists the open ones.",
            reason="no_proposal",
        )

    def open_id(self, thread_id: str) -> str:
        proposal = self.by_thread[thread_id].open
        return proposal.id if proposal else ""

    def apply(self, body: object, actor: str, people: People) -> None:
        match body:
            case ThreadStarted():
                self.by_thread[body.thread_id] = ThreadReview(people.members[body.owner].name)
            case ThreadClosed():
                self._end(self.by_thread.pop(body.thread_id), "is void, as its thread has closed")
            case pb.ProposalOpened():
                review = self.by_thread[body.thread_id]
                self._end(review, f"has been replaced by {body.proposal_id}. Look at that one")
                seen = review.looked_at.get(body.seen_id)
                review.open = Proposal(body, review.owner_name, seen)
                review.latest_id, review.count = body.proposal_id, review.count + 1
                review.latest_tree_id, review.decided = body.tree_id, None
            case pb.ProposalSeen():
                proposal = self[body.proposal_id]
                review = self.by_thread[proposal.thread_id]
                # A proposal that is being checked may have been compared with the one before.
                kept = [*review.looked_at.values()][-1:]
                review.looked_at = {x.proposal_id: x for x in (*kept, proposal.opened)}
            case pb.ProposalCommented():
                author: ev.MemberJoined = people.members[actor]
                comment = Comment(actor, author.name, author.role, body)
                self[body.proposal_id].comments.append(comment)
            case pb.ProposalDecided():
                review = self.by_thread[body.thread_id]
                if body.verdict == pb.VERDICT_APPLY:
                    opened = self[body.proposal_id].opened
                    review.applied[body.run_id] = BaseMove(opened, body.paths)
                review.decided = body
                self._end(review, _ENDINGS[body.verdict])
            case ThreadUpdated():
                self.by_thread[body.thread_id].base_moves.clear()
        if move := self.base_move_of(body):
            self.by_thread[move.opened.thread_id].base_moves.append(move)

    def base_move_of(self, body: object) -> BaseMove | None:
        """For an event that applies, undoes or redoes a proposal of an open thread."""
        if isinstance(body, pb.ProposalDecided | RunUndone | RunRedone):
            for review in self.by_thread.values():
                if move := review.applied.get(body.run_id):
                    return replace(move, backwards=isinstance(body, RunUndone))
        return None

    def _end(self, review: ThreadReview, how: str) -> None:
        if review.open:
            self._ended[review.open.id] = how
            review.open = None
