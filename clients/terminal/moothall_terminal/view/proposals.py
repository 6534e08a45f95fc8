"""What the reviewer of a proposal is told, in the app, in line mode and in the export."""

from collections.abc import Iterator, Sequence

from moothall import amounts
from moothall.cli.text import visible
from moothall.v1.proposal_pb2 import ProposalOpened
from moothall.v1.thread_pb2 import DiffFile, LeftOut
from moothall_terminal.view.changes import described
from moothall_terminal.view.entries import Notice, say
from moothall_terminal.view.room_view import RoomView
from moothall_terminal.view.screen import DIM, GREEN, RED, YELLOW


def facts(opened: ProposalOpened, view: RoomView) -> Iterator[Notice]:
    """Who prompted, the cost and the check."""
    prompters = ", ".join(map(view.who, opened.prompter_ids))
    yield say(f"Prompted by {{}}. It spent {amounts.spending(opened.spent)}.", prompters, style="")
    if not opened.HasField("check"):
        yield say("No check is set, so none ran.", style=DIM)
    elif opened.check.passed:
        yield say("The check passed: {}", opened.check.command, style=GREEN)
    else:
        yield say("The check failed: {}", opened.check.command, style=RED)


def file_line(file: DiffFile) -> Notice:
    """Our words come before the path, which could imitate them or push them out of view."""
    marks = say("Look closely ({}): ", ", ".join(file.marks)) if file.marks else say("")
    changed = "Changed since last seen: " * file.changed_since_seen
    return say(
        f"+{file.lines_added:,} -{file.lines_removed:,} {{}}{changed}{{}}",
        marks,
        visible(described(file), exact=True),
        style=YELLOW if file.marks else "",
    )


def left_out(paths: Sequence[LeftOut]) -> Iterator[Notice]:
    for each in paths:
        yield say("Left out ({}): {}", each.reason, visible(each.path, exact=True), style=YELLOW)
