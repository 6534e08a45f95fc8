"""The host's verdict on a proposal, and what the agents are told of it."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

from moothall.errors import Invalid
from moothall.v1 import events_pb2 as ev
from moothall.v1 import proposal_pb2 as pb
from moothall.v1.thread_pb2 import DiffFile
from moothall_hostd.room.state.history import FilesChanged, Prompt
from moothall_hostd.room.state.proposals import Proposal
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.thread import Thread
from moothall_hostd.room.threads import runs
from moothall_hostd.room.types import DEVICE, HOST, event_of

_NAMED = 50
_NAME_CHARACTERS = 120


def to_decide(state: RoomState, request: pb.DecideProposalRequest, by: str) -> Proposal:
    """The open proposal that the request is about, if this member may decide it so."""
    state.people.member(by, HOST, DEVICE)
    proposal = state.proposals[request.proposal_id]
    if request.paths and request.verdict not in (pb.VERDICT_APPLY, pb.VERDICT_BRANCH):
        raise Invalid("Only an apply or a branch takes some of the files. Leave out the paths.")
    if unknown := set(request.paths) - {file.path for file in proposal.opened.files}:
        raise Invalid(f"{min(unknown)[:200]!r} is not one of the files of proposal {proposal.id}.")
    return proposal


def chosen_files(proposal: Proposal, paths: Collection[str]) -> list[DiffFile]:
    """All of them if there are no paths."""
    wanted = set(paths)
    return [file for file in proposal.opened.files if not wanted or file.path in wanted]


def decide(
    state: RoomState,
    request: pb.DecideProposalRequest,
    by: str,
    branch: str = "",
    commit_id: str = "",
) -> list[ev.Event]:
    """For an apply or a branch, the caller has done the work."""
    proposal = to_decide(state, request, by)
    taken = [file.path for file in chosen_files(proposal, request.paths)]
    decided = pb.ProposalDecided(
        proposal_id=proposal.id,
        thread_id=proposal.thread_id,
        verdict=request.verdict,
        paths=taken if len(taken) < len(proposal.opened.files) else [],
        reason=request.reason,
        run_id=proposal.id if request.verdict == pb.VERDICT_APPLY else "",
        branch=branch,
        commit_id=commit_id,
    )
    return [event_of(decided, by, thread_id=proposal.thread_id)]


def withdraw(state: RoomState, thread_id: str, by: str, reason: str) -> list[ev.Event]:
    """Ends the thread's open proposal, if it has one, as declined by whoever gave it up."""
    if not (proposal_id := state.proposals.open_id(thread_id)):
        return []
    decided = pb.ProposalDecided(
        proposal_id=proposal_id, thread_id=thread_id, verdict=pb.VERDICT_DECLINE, reason=reason
    )
    return [event_of(decided, by, thread_id=thread_id)]


def send_back(
    state: RoomState,
    request: pb.DecideProposalRequest,
    by: str,
    now: float,
    conflicts: Sequence[str] = (),
) -> list[ev.Event]:
    """The verdict, and the host's prompt that follows from it."""
    proposal = to_decide(state, request, by)
    if not (request.reason.strip() or proposal.comments or conflicts):
        raise Invalid("Give a reason or comment first, so that the agent knows what to change.")
    parts = ["I have returned your proposal. Work on it further, and say what you changed."]
    parts += [request.reason] if request.reason.strip() else []
    parts += [each.worded() for each in proposal.comments if not each.is_a_guests]
    if any(each.is_a_guests for each in proposal.comments):
        parts.append("Guests have commented on it too. Their words came just before this prompt.")
    if conflicts:
        parts.append(
            "It conflicts with the project's later changes, which are now merged into your copy. "
            f"Resolve the conflicts in these files, and leave no marker:\n{_names(conflicts)}"
        )
    thread, host = state.threads[proposal.thread_id], state.people.member(HOST)
    return [*decide(state, request, by), *runs.queue(state, thread, "\n\n".join(parts), host, now)]


def tell_threads(state: RoomState, decided: pb.ProposalDecided) -> None:
    """A step of the fold, taken while the proposal is still open."""
    proposal = state.proposals[decided.proposal_id]
    if decided.verdict == pb.VERDICT_APPLY:
        files = chosen_files(proposal, decided.paths)
        names = [path for file in files for path in (file.old_path, file.path) if path]
        state.main.unread.append(FilesChanged("applied", _names(names)))
    elif decided.verdict == pb.VERDICT_RETURN:
        _pass_on_guests_comments(proposal, state.threads[decided.thread_id])


def _pass_on_guests_comments(proposal: Proposal, thread: Thread) -> None:
    """Each in its author's own name, so that they count as that guest's prompt would."""
    from_guests = (each for each in proposal.comments if each.is_a_guests)
    for member_id, group in groupby(from_guests, key=lambda each: each.member_id):
        comments = list(group)
        text = "\n".join(each.worded() for each in comments)
        thread.unread.append(Prompt(comments[0].name, comments[0].role, text))
        thread.taint = replace(thread.taint, is_set=True)
        if member_id not in thread.prompters:
            thread.prompters.append(member_id)


def _names(paths: Sequence[str]) -> str:
    """A guest chose them, so they are few, short and quoted."""
    lines = [json.dumps(path[:_NAME_CHARACTERS], ensure_ascii=False) for path in paths[:_NAMED]]
    if len(paths) > _NAMED:
        lines.append(f"and {len(paths) - _NAMED:,} more")
    return "\n".join(lines)
