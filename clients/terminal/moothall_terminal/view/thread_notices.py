"""The sentences about threads, leave to run, network names and proposals."""

from collections.abc import Iterator, Sequence

from moothall.v1 import events_pb2 as ev
from moothall.v1 import proposal_pb2 as proposal
from moothall.v1 import thread_pb2 as thread
from moothall.v1.network_pb2 import NetworkAllowed, NetworkRevoked
from moothall_terminal.view.changes import counted, some
from moothall_terminal.view.entries import Entry, Notice, Quotation, say
from moothall_terminal.view.notices import by_whom
from moothall_terminal.view.room_view import RoomView, body
from moothall_terminal.view.screen import DIM, RED, YELLOW

_VERDICTS = {
    proposal.VERDICT_APPLY: "applied",
    proposal.VERDICT_RETURN: "returned",
    proposal.VERDICT_DECLINE: "declined",
}


def notices_of(event: ev.Event, view: RoomView) -> Iterator[Entry]:
    """The view has applied the event."""
    match body(event):
        case thread.ThreadStarted(thread_id=name, owner=owner):
            yield say("{} started the thread {}.", view.who(owner), name)
        case thread.ThreadClosed(thread_id=name, reason=reason):
            closed = say("The thread {} was closed{}.", name, by_whom(event, view))
            yield say("{} {}", closed, reason) if reason else closed
        case thread.ThreadCopied(warnings=warnings):
            yield from (say("{}", warning, style=YELLOW) for warning in warnings)
        case thread.ThreadUpdated() as updated:
            yield _update(updated)
        case thread.LeaveGiven(member_id=member, thread_id=name):
            where = name or say("every thread")
            yield say("{} may run commands in {} without asking.", view.who(member), where)
        case thread.LeaveRevoked(member_id=member):
            yield say("Commands of {} in threads ask again.", view.who(member))
        case NetworkAllowed() as allowed:
            yield network_allowance(allowed)
        case NetworkRevoked(name=name):
            yield say("Connections to {} ask again.", name)
        case proposal.ProposalChecking(thread_id=name, ended=False):
            yield say("The host's check is running on {}.", name)
        case ev.TaskChanged(member_id=member, error=error) if error.message:
            failed = "The work of {} could not be proposed. {}"
            yield say(failed, view.who(member), error.message, style=YELLOW)
        case proposal.ProposalOpened() as opened:
            yield _opening(opened)
            yield from (say("{}", warning, style=RED) for warning in opened.warnings)
        case proposal.ProposalCommented() as comment:
            yield Quotation(commenting(event.actor, comment, view), comment.text)
        case proposal.ProposalDecided() as decided:
            yield _decision(decided, by_whom(event, view))


def size(files: Sequence[thread.DiffFile]) -> str:
    added, removed = sum(x.lines_added for x in files), sum(x.lines_removed for x in files)
    return f"{counted(len(files), 'file')}, +{added:,} -{removed:,}"


def network_allowance(allowed: NetworkAllowed) -> Notice:
    where = say("this project") if allowed.project else allowed.thread_id or say("the main thread")
    return say("Commands in {} may connect to {}.", where, allowed.name)


def verdict_words(decided: proposal.ProposalDecided) -> Notice:
    if decided.verdict == proposal.VERDICT_BRANCH:
        return say("made the branch {}", decided.branch)
    return say(_VERDICTS.get(decided.verdict, "decided"))


def commenting(member_id: str, comment: proposal.ProposalCommented, view: RoomView) -> Notice:
    place = f"{comment.path}:{comment.line}" if comment.line else comment.path
    at = say(", at {}", place) if comment.path else say("")
    return say("{} comments on {}{}", view.who(member_id), comment.proposal_id, at)


def _update(updated: thread.ThreadUpdated) -> Notice:
    if not updated.file_count and not updated.conflicts:
        return say("{} was up to date with the workspace.", updated.thread_id)
    conflicts = say(" Conflicts: {}.", some(updated.conflicts, len(updated.conflicts)))
    files = counted(updated.file_count, "file")
    return say(
        f"{{}} took in the workspace's changes to {files}: {{}}.{{}}",
        updated.thread_id,
        some(updated.paths, updated.file_count),
        conflicts if updated.conflicts else say(""),
        style=YELLOW if updated.conflicts else DIM,
    )


def _opening(opened: proposal.ProposalOpened) -> Notice:
    replaces = say(" It replaces {}.", opened.previous_id) if opened.previous_id else say("")
    check = f" The check {'passed' if opened.check.passed else 'failed'}."
    return say(
        f"{{}} proposes {{}}: {size(opened.files)}.{{}}{check if opened.HasField('check') else ''}",
        opened.thread_id,
        opened.proposal_id,
        replaces,
        style="",
        hint=f"/proposal {opened.proposal_id} shows it.",
    )


def _decision(decided: proposal.ProposalDecided, by: Notice) -> Entry:
    paths = decided.paths
    part = say(", in part: {}", some(paths, len(paths))) if paths else say("")
    names = (decided.proposal_id, decided.thread_id)
    told = say("The proposal {} of {} was {}{}{}", *names, verdict_words(decided), by, part)
    if decided.reason:
        return Quotation(told, decided.reason)
    return say("{}.", told, style="")
