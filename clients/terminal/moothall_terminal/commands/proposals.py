"""The commands that make, show, comment on and decide proposals.

A verdict always names its proposal: one that has been replaced must not pass it to the next.
"""

import re
import shlex
from collections.abc import Sequence

from moothall.errors import Invalid
from moothall.v1 import proposal_pb2 as pb
from moothall_terminal.commands.command import Context, command, split
from moothall_terminal.commands.threads import print_files, print_patches
from moothall_terminal.view import proposals, thread_notices
from moothall_terminal.view.entries import Quotation, say
from moothall_terminal.view.room_view import RoomView
from moothall_terminal.view.screen import DIM, RED, YELLOW

_SHOWING = re.compile(r"(?P<id>(?!new\b)[a-z]\w*)? *(?P<new>new)? *(?P<page>[1-9][0-9]{0,5})?")
_PLACE = re.compile(
    r"""(?:"(?P<quoted>[^"]+)"|(?P<bare>\S+?))(?::(?P<line>[0-9]{1,9}))?\s+(?P<text>.+)""",
    re.DOTALL,
)


@command("/propose [THREAD]", "thread.propose")
async def propose(room: Context, words: str) -> None:
    """Put a thread's changes to the host."""
    await room.call("thread.propose", thread_id=room.thread_id(words))


@command("/proposal [ID]", "proposal.show")
async def show(room: Context, words: str) -> None:
    """Review a proposal. Add new for what changed since last seen."""
    if not (asked := _SHOWING.fullmatch(words.lower())):
        raise Invalid("Use /proposal [ID] [new] [PAGE], as in /proposal c1 2.")
    proposal_id, page = asked["id"] or _only_one(room), int(asked["page"] or 1)
    thread = room.view.proposing(proposal_id)
    if thread and not (asked["new"] or asked["page"]) and room.output.open_review(thread):
        return
    shown = await room.call(
        "proposal.show", proposal_id=proposal_id, page=page - 1, since_seen=bool(asked["new"])
    )
    if page == 1:
        _print_overview(room, shown)
    print_patches(room, shown.patches)
    if shown.more:
        following = " ".join(filter(None, (proposal_id, asked["new"], str(page + 1))))
        room.print(f"There is more. /proposal {following} shows the next page.", YELLOW)
    elif thread and room.view.may("proposal.decide"):
        verdicts = (f"/{each} {proposal_id}" for each in ("apply", "branch", "return", "decline"))
        room.print(f"That is all of it. Decide with one of: {', '.join(verdicts)}.", DIM)


@command("/comment ID [PATH:LINE] TEXT", "proposal.comment")
async def comment(room: Context, words: str) -> None:
    """Comment on a proposal, one of its files or a line."""
    proposal_id, text = split(words)
    request = {"proposal_id": _named(proposal_id, room.view), "text": text}
    thread = room.view.proposing(proposal_id.lower())
    paths = {file.path for file in thread.proposal.files} if thread and thread.proposal else set()
    if place := _PLACE.fullmatch(text):
        path = place["quoted"] or place["bare"]
        if place["line"] or path in paths:
            request |= {"path": path, "line": place["line"] or "0", "text": place["text"]}
    await room.call("proposal.comment", request)


@command("/apply ID [PATH...]", "proposal.decide")
async def apply(room: Context, words: str) -> None:
    """Merge a proposal, or some of its files, into the workspace."""
    proposal_id, paths = split(words)
    await decide(room, proposal_id, pb.VERDICT_APPLY, paths=_paths(paths))


@command("/branch ID [PATH...]", "proposal.decide")
async def branch(room: Context, words: str) -> None:
    """Commit it to a new branch, and leave the workspace as it is."""
    proposal_id, paths = split(words)
    await decide(room, proposal_id, pb.VERDICT_BRANCH, paths=_paths(paths))


@command("/return ID [REASON]", "proposal.decide")
async def hand_back(room: Context, words: str) -> None:
    """Hand it back to its thread, with the comments or a conflict."""
    proposal_id, reason = split(words)
    await decide(room, proposal_id, pb.VERDICT_RETURN, reason=reason)


@command("/decline ID [REASON]", "proposal.decide")
async def decline(room: Context, words: str) -> None:
    """Refuse it. Its thread stays open."""
    proposal_id, reason = split(words)
    await decide(room, proposal_id, pb.VERDICT_DECLINE, reason=reason)


async def decide(
    room: Context, word: str, verdict: pb.Verdict, *, paths: Sequence[str] = (), reason: str = ""
) -> None:
    request = pb.DecideProposalRequest(
        proposal_id=_named(word, room.view), verdict=verdict, paths=paths, reason=reason
    )
    await room.call("proposal.decide", request)


def _print_overview(room: Context, shown: pb.ShowProposalResponse) -> None:
    opened, add = shown.proposal, room.output.add
    room.print(f"{opened.proposal_id} of {opened.thread_id}: {thread_notices.size(opened.files)}.")
    if opened.summary:
        add(Quotation(say("The agent's summary"), opened.summary))
    for fact in proposals.facts(opened, room.view):
        add(fact)
    if opened.check.output and not opened.check.passed:
        add(Quotation(say("The check printed"), opened.check.output.rstrip()))
    for warning in opened.warnings:
        room.print(warning, RED)
    print_files(room, opened.files, opened.left_out)
    for each in shown.comments:
        heading = thread_notices.commenting(each.member_id, each.comment, room.view)
        add(Quotation(heading, each.comment.text, is_whole=True))


def _only_one(room: Context) -> str:
    """The current thread's, or the room's only one."""
    if room.thread.proposal:
        return room.thread.proposal_id
    if len(ids := _open_ids(room.view)) == 1:
        return ids[0]
    raise _which(room.view)


def _named(word: str, view: RoomView) -> str:
    if not word:
        raise _which(view)
    return word.lower()


def _open_ids(view: RoomView) -> list[str]:
    return [thread.proposal_id for thread in view.open_threads() if thread.proposal]


def _which(view: RoomView) -> Invalid:
    if ids := _open_ids(view):
        return Invalid(f"Name the proposal by its id. These are open: {', '.join(ids)}.")
    return Invalid("No proposal is open.")


def _paths(words: str) -> list[str]:
    try:
        return shlex.split(words)
    except ValueError:
        raise Invalid("A quote is not closed. Quote each path that has spaces.") from None
