"""Renders a room's entries as a transcript in Markdown.

Text from people, the model and tools goes only into indented code blocks and code spans. Unlike a
fence, an indented block has no closing mark to imitate, and it stands out in the raw file too.
"""

import textwrap
from collections.abc import Iterable, Iterator

from google.protobuf.timestamp_pb2 import Timestamp

from moothall.cli.text import visible
from moothall.timestamps import checked
from moothall.v1 import events_pb2 as ev
from moothall.v1.proposal_pb2 import ProposalOpened
from moothall.v1.undo_pb2 import RunChanged
from moothall_hostd.storage.verify import LogReader
from moothall_terminal.view import entries, proposals
from moothall_terminal.view.cards.card import Card
from moothall_terminal.view.changes import counted, described
from moothall_terminal.view.fold import Fold, thread_of
from moothall_terminal.view.room_view import RoomView
from moothall_terminal.view.thread_view import MAIN

_PROSE_COLUMNS = 96
_TOOL_LINES = 40
_TOOL_OUTCOMES: dict[int, str] = {
    ev.TOOL_OUTCOME_SUCCEEDED: "Result",
    ev.TOOL_OUTCOME_FAILED: "It failed",
    ev.TOOL_OUTCOME_REFUSED: "It did not run",
    ev.TOOL_OUTCOME_INTERRUPTED: "It was interrupted",
}


def export_markdown(log: LogReader, *, include_private: bool) -> Iterator[str]:
    private = "included" if include_private else "left out"
    yield f"# Room {log.room}\n\n"
    yield f"Times are in UTC. Private chat is {private}, as are briefings and imports.\n"
    events = (x.event for x in log.records() if include_private or not x.event.only_for)
    yield from (f"\n{block}\n" for block in blocks_of(events) if block)
    yield f"\n---\n\nThe log's head: `{log.head}`\n"


def blocks_of(events: Iterable[ev.Event]) -> Iterator[str]:
    """A line of our own comes before each code block, so that two never merge."""
    fold, told = Fold(), MAIN
    for event in events:
        blocks = list(_of_event(fold.apply(event), event, fold.view))
        # Threads run at once, so the transcript says when it moves from one to another.
        if blocks and thread_of(event) != told:
            told = thread_of(event)
            yield _place(told)
        yield from blocks
        fold.view.changes.clear()  # Only /diff needs them again.
    for thread in fold.view.threads.values():
        if thread.queue and thread.id != told:
            yield _place(told := thread.id)
        for prompt in thread.waiting():
            yield from (*_prompt(prompt), "It has not started.")


def _place(thread_id: str) -> str:
    return f"**In the thread** {_span(thread_id)}" if thread_id else "**In the main thread**"


def _of_event(made: list[entries.Entry], event: ev.Event, view: RoomView) -> Iterator[str]:
    for place, entry in enumerate(made):
        # Only an event's first entry says when: the others go on from it.
        if not place and isinstance(entry, entries.Notice | entries.Quotation):
            first, *rest = _blocks(entry, event, view)
            yield from (f"*{_when(event.at)}:* {first}", *rest)
        else:
            yield from _blocks(entry, event, view)
    if event.HasField("proposal_opened"):
        yield from _proposal(event.proposal_opened, view)


def _proposal(opened: ProposalOpened, view: RoomView) -> Iterator[str]:
    yield from map(_sentence, proposals.facts(opened, view))
    yield _brief(opened.check.output)
    listed = (*map(proposals.file_line, opened.files), *proposals.left_out(opened.left_out))
    yield from ("Its files:", _brief("\n".join(each.text for each in listed)))
    if opened.summary:
        yield from ("Its summary:", _prose(opened.summary))


def _blocks(entry: entries.Entry, event: ev.Event, view: RoomView) -> Iterator[str]:
    queue = view.thread(event.thread_id).queue
    match entry:
        case entries.Notice():
            yield from (_sentence(entry), _prose(entry.detail))
        case entries.Quotation(heading, text):
            yield from (f"{_sentence(heading)}:", _prose(text))
        case entries.Chat(author, to, text):
            privately = f", privately to {_span(to)}" if to else ""
            yield f"**Chat** from {_span(author)}{privately}, {_when(event.at)}:"
            yield _prose(text)
        # A prompt is told when it leaves the queue, so that it does not break into another run.
        case entries.Prompt(stage="started" | "dropped"):
            yield from _prompt(entry)
        case Card(id=card_id) | entries.Verdict(card_id=card_id) if card_id in queue:
            pass
        case Card() if event.HasField("approval_requested"):
            yield from (_approval(event.approval_requested), _exact(entry.text))
        case Card():
            card = f"**{entry.noun}** {_span(entry.id)}, {_when(event.at)}"
            yield from (f"{card}. {_sentence(entry.source)}", _prose(entry.text))
        case entries.Verdict(notice=notice):
            yield from _blocks(notice, event, view)
        case entries.Reply(text=text) if text.strip():
            yield from ("**The agent:**", _prose(text))
        case entries.ToolUse(stage="started" | "ended"):
            yield from _tool_use(entry)
        case entries.Changes(changed):
            yield from _changes(changed)
        case entries.RunEnd(notice, is_completed=False, error=error):
            yield from (_sentence(notice), _prose(error.message) if error else "")


def _prompt(prompt: entries.Prompt) -> Iterator[str]:
    about = f"{_span(prompt.run_id)} from {_span(prompt.author)}, {_when(prompt.at)}"
    yield f"**Prompt** {about}, never ran:" if prompt.stage == "dropped" else f"## Prompt {about}"
    yield _prose(prompt.text)
    yield from (_sentence(each) for each in (prompt.origin, prompt.passed) if each)


def _approval(card: ev.ApprovalRequested) -> str:
    taint = ", tainted" if card.tainted else ""
    target = f" on {_span(card.path)}" if card.path else ""
    if card.recipient:
        target = f" to {_span(card.recipient)}, at {_span(card.address)}"
    if card.network_host:
        target = f", to connect to {_span(card.network_host)} on port {card.network_port}"
    if card.mcp_server:
        target = f", which is {_span(card.mcp_tool)} of {_span(card.mcp_server)}"
    return f"**Card** {_span(card.approval_id)}{taint}: {_span(card.tool)}{target}"


def _tool_use(use: entries.ToolUse) -> Iterator[str]:
    # A call that has changed was shown before, as a card or as it started.
    if not use.version:
        yield f"**Tool call** {_span(use.tool)}:"
        is_command = use.tool == "bash" and use.stage == "started"
        yield _exact(use.subject) if is_command else _brief(use.arguments)
    if use.stage == "ended":
        yield f"{_TOOL_OUTCOMES.get(use.outcome, 'It ended')}:"
        yield _brief(use.output) or "*Nothing.*"


def _changes(changed: RunChanged) -> Iterator[str]:
    run = _span(changed.run_id)
    if changed.problem:
        yield f"**Changes** of {run} are not known: {_span(changed.problem)}"
    if changed.file_count:
        yield f"**Changes** of {run}, in {counted(changed.file_count, 'file')}:"
        yield _brief("\n".join(map(described, changed.files)))
        yield from ("The start of the diff:" if changed.cut else "The diff:", _exact(changed.diff))
    if changed.unrestorable:
        yield f"{run} also changed these, which undo cannot restore:"
        yield _brief("\n".join(f"{each.path} ({each.reason})" for each in changed.unrestorable))


def _sentence(notice: entries.Notice) -> str:
    parts = (part for part in notice.parts if not isinstance(part, entries.Hint))
    return "".join(_span(part) if isinstance(part, entries.Quoted) else part for part in parts)


def _when(at: Timestamp) -> str:
    return f"{checked(at).ToDatetime():%Y-%m-%d %H:%M}"


def _span(text: str) -> str:
    return "`" + (visible(text, exact=True).replace("`", "<U+0060>") or " ") + "`"


def _block(lines: list[str]) -> str:
    return "\n".join(f"    {line}" if line else "" for line in lines).strip("\n")


def _lines(text: str) -> list[str]:
    return [visible(line).rstrip(" \t") for line in text.replace("\r\n", "\n").split("\n")]


def _exact(text: str) -> str:
    return _block([visible(line, exact=True) for line in text.split("\n")])


def _prose(text: str) -> str:
    """Wrapped, since a reader of Markdown does not wrap a code block."""
    wrapper = textwrap.TextWrapper(_PROSE_COLUMNS, break_long_words=False, break_on_hyphens=False)
    rows = []
    for line in _lines(text):
        rows += wrapper.wrap(line) if len(line) > _PROSE_COLUMNS else [line]
    return _block(rows)


def _brief(text: str) -> str:
    lines = _lines(text.rstrip())
    more = len(lines) - _TOOL_LINES
    note = f"\n\n*{more:,} more lines are in the JSON export.*" if more > 1 else ""
    return _block(lines[:_TOOL_LINES] if note else lines) + note
