"""Opening a proposal, looking at it and commenting on it."""

from moothall.errors import Conflict, Invalid, Restricted
from moothall.v1 import events_pb2 as ev
from moothall.v1 import proposal_pb2 as pb
from moothall_hostd.room.state.proposals import Proposal
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.thread import Thread
from moothall_hostd.room.threads import leave, lifecycle, runs
from moothall_hostd.room.types import DEVICE, HOST, PARTICIPANT, event_of

MAX_PER_THREAD = 100
MAX_COMMENTS = 200
MAX_COMMENT_BYTES = 64 << 10
"""On one proposal. The host has these two amounts, and the guests have them between them."""
_GUESTS_SHARE = 4
"""One guest may use this fraction of what the guests have."""
_SUMMARY_CHARACTERS = 8000


def proposable(state: RoomState, thread_id: str, by: str) -> Thread:
    """A thread that this member may propose now."""
    runs.check_threads_are_on(state)
    thread = lifecycle.managed_by(state, thread_id, by)
    if thread.run:
        raise Conflict(
            f"A run is at work in thread {thread_id}. Let it end, or abort it, and then propose.",
            reason="busy",
        )
    if state.proposals.by_thread[thread_id].count >= MAX_PER_THREAD:
        raise Restricted(
            f"Thread {thread_id} has made {MAX_PER_THREAD} proposals. Start a new thread.",
            reason="too_many_proposals",
        )
    return thread


def draft(state: RoomState, thread: Thread) -> pb.ProposalOpened:
    """What the room knows of a proposal. It is taken with the files, since a check can be long."""
    said = (x.text for x in reversed(thread.history.items) if isinstance(x, ev.MessageFinished))
    summary = next(filter(str.strip, said), "")
    if len(summary) > _SUMMARY_CHARACTERS:
        summary = f"{summary[:_SUMMARY_CHARACTERS]}... (the rest is in the thread)"
    review = state.proposals.by_thread[thread.id]
    return pb.ProposalOpened(
        thread_id=thread.id,
        summary=summary,
        prompter_ids=thread.prompters,
        spent=thread.spent,
        previous_id=review.latest_id,
        seen_id=next(reversed(review.looked_at), ""),
    )


def why_no_check(state: RoomState, thread: Thread) -> str:
    """The check runs the thread's code, so it does not run where the host has forbidden that."""
    if state.settings.mode == "plan":
        return "The room is in plan mode."
    for member_id in thread.prompters:
        if leave.is_taken_back(state, member_id, thread.id):
            return f"The host has taken back the leave to run of {member_id}, who prompted here."
    return ""


def open_proposal(state: RoomState, opened: pb.ProposalOpened, by: str) -> list[ev.Event]:
    """`opened` lacks its id. It replaces the thread's open proposal."""
    event = event_of(opened, by, thread_id=state.threads[opened.thread_id].id)
    event.proposal_opened.proposal_id = state.next_id("c", pb.ProposalOpened)
    return [event]


def look(state: RoomState, proposal: Proposal, by: str) -> list[ev.Event]:
    """A member has been given the last page of the diff."""
    review = state.proposals.by_thread.get(proposal.thread_id)
    is_news = review and review.open is proposal and proposal.id not in review.looked_at
    if not is_news or state.people.role_of(by) not in (HOST, DEVICE):
        return []
    return [event_of(pb.ProposalSeen(proposal_id=proposal.id), by, thread_id=proposal.thread_id)]


def comment(state: RoomState, request: pb.CommentOnProposalRequest, by: str) -> list[ev.Event]:
    author = state.people.member(by, HOST, DEVICE, PARTICIPANT)
    proposal = state.proposals[request.proposal_id]
    if request.path and all(file.path != request.path for file in proposal.opened.files):
        raise Invalid(f"{request.path[:200]!r} is not one of the files of proposal {proposal.id}.")
    if request.line and not request.path:
        raise Invalid("A comment on a line needs the path of its file.")
    body = pb.ProposalCommented(
        proposal_id=proposal.id, path=request.path, line=request.line, text=request.text
    )
    is_guest = author.role == PARTICIPANT
    alike = [each for each in proposal.comments if each.is_a_guests == is_guest]
    _check_room_for([body, *(each.body for each in alike)], share=1)
    if is_guest:
        seats = state.spend.seats_of(by)
        _check_room_for([body, *(x.body for x in alike if x.member_id in seats)], _GUESTS_SHARE)
    return [event_of(body, by, thread_id=proposal.thread_id)]


def _check_room_for(comments: list[pb.ProposalCommented], share: int) -> None:
    size = sum(each.ByteSize() for each in comments)
    if len(comments) > MAX_COMMENTS // share or size > MAX_COMMENT_BYTES // share:
        raise Restricted(
            "This proposal has room for no more of your comments. Say the rest in the chat.",
            reason="too_many_comments",
        )
