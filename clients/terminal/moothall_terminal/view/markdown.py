"""A room's log as a transcript in Markdown.

Text from people, the model and tools goes only into indented code blocks and code spans. Unlike a
fence, an indented block has no closing mark to imitate, and it stands out in the raw file too.
"""

import textwrap
from collections.abc import Iterator

from moothall.cli.text import visible
from moothall.timestamps import checked
from moothall.v1 import events_pb2 as ev
from moothall.v1.mcp_pb2 import McpChanged
from moothall.v1.undo_pb2 import RunChanged, RunRedone, RunUndone
from moothall_hostd.room.types import HOST, OUTSIDERS
from moothall_hostd.storage.verify import LogReader
from moothall_terminal.view.changes import described, files
from moothall_terminal.view.notices import cut_short, pass_ending

_PROSE_COLUMNS = 96
_TOOL_LINES = 40
_ANSWERS = {
    ev.ANSWER_ALLOWED: "was allowed",
    ev.ANSWER_REFUSED: "was refused",
    ev.ANSWER_LAPSED: "lapsed without an answer",
    ev.ANSWER_WITHDRAWN: "was withdrawn",
}
_CHOICES = {ev.CHOICE_ALWAYS: ", from now on", ev.CHOICE_BLOCK: ", from now on"}
_RUN_OUTCOMES = {
    ev.RUN_OUTCOME_ABORTED: "was stopped",
    ev.RUN_OUTCOME_FAILED: "failed",
    ev.RUN_OUTCOME_INTERRUPTED: "was interrupted",
    ev.RUN_OUTCOME_REFUSED: "was not passed",
}
_TOOL_OUTCOMES = {
    ev.TOOL_OUTCOME_SUCCEEDED: "Result",
    ev.TOOL_OUTCOME_FAILED: "It failed",
    ev.TOOL_OUTCOME_REFUSED: "It did not run",
    ev.TOOL_OUTCOME_INTERRUPTED: "It was interrupted",
}


def export_markdown(log: LogReader, *, include_private: bool) -> Iterator[str]:
    private = "included" if include_private else "left out"
    yield f"# Room {log.room}\n\n"
    yield f"Times are in UTC. Private chat is {private}, as are briefings and imports.\n"
    story = _Story()
    for record in log.records():
        if include_private or not record.event.only_for:
            yield from (f"\n{block}\n" for block in story.tell(record.event) if block)
    yield from (f"\n{block}\n" for block in story.still_queued() if block)
    yield f"\n---\n\nThe log's head: `{log.head}`\n"


class _Story:
    """Gives blocks. A line of our own comes before each code block, so that two never merge."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._passes: set[str] = set()
        self._queued: dict[str, ev.Event] = {}
        """A prompt is told when its run starts, so that it does not break into another run."""
        self._passed_by: dict[str, str] = {}
        self._unshown_calls: dict[str, ev.ToolCall] = {}

    def tell(self, event: ev.Event) -> Iterator[str]:
        match body := getattr(event, event.WhichOneof("body") or "", None):
            case ev.PromptQueued():
                self._queued[body.run_id] = event
            case ev.PromptPassed():
                self._passed_by[body.run_id] = self._by(event)
            case ev.RunStarted():
                yield from self._prompt(body.run_id)
            case ev.RunFinished():
                yield from self._ending(body, self._by(event))
            case ev.MessageFinished():
                self._unshown_calls = {call.call_id: call for call in body.calls}
                if body.text.strip():
                    yield from ("**The agent:**", _prose(body.text))
                if body.cut_short:
                    yield cut_short(body.cut_short)
            case ev.ApprovalRequested():
                yield from self._card(body)
            case ev.ApprovalDecided():
                yield from self._answer(body, self._by(event))
            case ev.ToolStarted():
                yield from self._call(body)
            case ev.ToolFinished():
                if call := self._unshown_calls.pop(body.call_id, None):
                    yield from (f"**Tool call** {_span(call.tool)}:", _brief(call.arguments))
                yield f"{_TOOL_OUTCOMES.get(body.outcome, 'It ended')}:"
                yield _brief(body.output) or "*Nothing.*"
                if body.source:
                    yield f"That came from {_span(body.source)}, and tainted the run."
            case RunChanged():
                yield from _changes(body)
            case RunUndone() | RunRedone():
                word = "Undo" if isinstance(body, RunUndone) else "Redo"
                yield f"**{word}** of {_span(body.run_id)}{self._by(event)}, {_when(event)}:"
                yield _brief("\n".join(body.paths))
            case ev.ChatPosted():
                to = f", privately to {self._who(body.to)}" if body.to else ""
                yield f"**Chat** from {self._who(event.actor)}{to}, {_when(event)}:"
                yield _prose(body.text)
            case ev.BriefingRequested():
                asker = f"{_span(body.teammate.name)}, on the device {_span(body.teammate.device)}"
                yield f"**Question** {_span(body.request_id)} from {asker}, {_when(event)}:"
                yield _prose(body.question)
            case ev.BriefingDecided():
                answer = _ANSWERS.get(body.answer, "was settled")
                yield f"Question {_span(body.request_id)} {answer}{self._by(event)}."
            case ev.BriefingFinished():
                yield from _briefing(f"to {_span(body.request_id)}", body)
            case ev.BriefingAsked():
                whom = _span(body.name)
                yield f"**Question** {_span(body.briefing_id)} to {whom}, {_when(event)}:"
                yield _prose(body.question)
            case ev.BriefingReceived():
                who = f" from {_span(body.teammate.name)}" if body.teammate.name else ""
                yield from _briefing(f"to {_span(body.briefing_id)}{who}", body)
            case ev.ImportOffered():
                offer = f"**Import** {_span(body.offer_id)}"
                yield f"{offer} from {self._who(body.member_id)}, {_when(event)}:"
                yield _prose(body.text)
            case ev.ImportDecided():
                answer = _ANSWERS.get(body.answer, "was settled")
                yield f"Import {_span(body.offer_id)} {answer}{self._by(event)}."
            case _ if note := self._note(body):
                yield f"*{_when(event)}:* {note}"

    def still_queued(self) -> Iterator[str]:
        for run_id in list(self._queued):
            yield from (*self._prompt(run_id), "It has not started.")

    def _note(self, body: object) -> str:
        match body:
            case ev.RoomOpened():
                self._names[HOST] = body.host_name
                place, model = _span(body.workspace), _span(body.model)
                return f"{self._who(HOST)} opened the room in {place}, with {model}."
            case ev.RoomClosed():
                return "The host closed the room."
            case ev.RoomForked():
                return f"The room was forked from {_span(body.source)}."
            case ev.MemberJoined() if body.role in OUTSIDERS:
                self._names[body.member_id] = body.name
                self._passes.add(body.member_id)
                holder = self._who(body.member_id)
                return f"The host made a pass for {holder}, as an {_span(body.role)}."
            case ev.MemberLeft() if body.member_id in self._passes:
                return f"The pass of {self._who(body.member_id)} {pass_ending(body)}."
            case ev.MemberJoined():
                self._names[body.member_id] = body.name
                return f"{self._who(body.member_id)} joined as a {_span(body.role)}."
            case ev.MemberLeft():
                how = "was banned" if body.banned else "was removed" if body.kicked else "left"
                return f"{self._who(body.member_id)} {how}."
            case ev.ModeChanged():
                return f"The mode is now {_span(body.mode)}."
            case ev.ModelChanged():
                return f"The model is now {_span(body.model)}."
            case ev.ContextTrusted():
                return "The host trusted what had been said so far."
            case ev.ContextCleared():
                return "The host emptied the model's context."
            case ev.NotesGiven():
                notes = f"notes ({_span(body.kind)}) from {_span(body.name)}"
                return f"The host gave the agent {notes}. Every later run is tainted."
            case McpChanged():
                return f"The MCP server {_span(body.name)} is {_span(body.state)}."
            case ev.AgentAdded():
                return f"The host added the agent {_span(body.name)}, at {_span(body.url)}."
            case ev.AgentRemoved():
                return f"The host removed the agent {_span(body.name)}."
            case ev.SharingChanged():
                return f"Sharing is now {_span(body.sharing)}."
            case ev.ContextCompacted():
                return "The oldest part of the model's context gave way to a summary."
        return ""

    def _prompt(self, run_id: str) -> Iterator[str]:
        event = self._queued.pop(run_id)
        yield f"## Prompt {_span(run_id)} from {self._who(event.actor)}, {_when(event)}"
        yield _prose(event.prompt_queued.text)
        yield _origin(event.prompt_queued)
        if run_id in self._passed_by:
            yield f"It was held, and passed{self._passed_by.pop(run_id)}."

    def _ending(self, finished: ev.RunFinished, by: str) -> Iterator[str]:
        outcome = f"{_RUN_OUTCOMES.get(finished.outcome, 'ended')}{by}"
        if event := self._queued.pop(finished.run_id, None):
            self._passed_by.pop(finished.run_id, None)
            prompt = f"**Prompt** {_span(finished.run_id)} from {self._who(event.actor)}"
            yield f"{prompt}, {_when(event)}, never ran. It {outcome}:"
            yield _prose(event.prompt_queued.text)
            yield _origin(event.prompt_queued)
        elif finished.outcome != ev.RUN_OUTCOME_COMPLETED:
            yield f"The run {outcome}."
            yield _prose(finished.error.message)

    def _card(self, card: ev.ApprovalRequested) -> Iterator[str]:
        self._unshown_calls.pop(card.call_id, None)
        taint = ", tainted" if card.tainted else ""
        target = f" on {_span(card.path)}" if card.path else ""
        if card.recipient:
            target = f" to {_span(card.recipient)}, at {_span(card.address)}"
        if card.mcp_server:
            target = f", which is {_span(card.mcp_tool)} of {_span(card.mcp_server)}"
        yield f"**Card** {_span(card.approval_id)}{taint}: {_span(card.tool)}{target}"
        yield _exact(card.command or card.message or card.diff.removesuffix("\n"))

    def _answer(self, decided: ev.ApprovalDecided, by: str) -> Iterator[str]:
        answer = _ANSWERS.get(decided.answer, "was settled")
        terms = _CHOICES.get(decided.choice, "") + (", with the network" if decided.network else "")
        yield f"Card {_span(decided.approval_id)} {answer}{by}{terms}."
        yield _prose(decided.reason)

    def _call(self, started: ev.ToolStarted) -> Iterator[str]:
        # One that had a card was shown there.
        if call := self._unshown_calls.pop(started.call_id, None):
            yield f"**Tool call** {_span(started.tool)}:"
            yield _exact(started.subject) if call.tool == "bash" else _brief(call.arguments)

    def _who(self, member_id: str) -> str:
        """The id comes first, since that is the part that its owner did not choose."""
        return _span(f"[{member_id}] {self._names.get(member_id, '')}".rstrip())

    def _by(self, event: ev.Event) -> str:
        return f" by {self._who(event.actor)}" if event.actor in self._names else ""


def _origin(prompt: ev.PromptQueued) -> str:
    if not prompt.HasField("task"):
        return ""
    signer, name = prompt.task.signer, prompt.task.teammate.name
    signed = f"signed by the key {_span(signer)}" if signer else "unsigned"
    whose = f", which the team certifies as {_span(name)}'s" if name else ""
    return f"An outside agent asked, {signed}{whose}."


def _changes(changed: RunChanged) -> Iterator[str]:
    run = _span(changed.run_id)
    if changed.problem:
        yield f"**Changes** of {run} are not known: {_span(changed.problem)}"
    if changed.file_count:
        yield f"**Changes** of {run}, in {files(changed.file_count)}:"
        yield _brief("\n".join(map(described, changed.files)))
        yield from ("The start of the diff:" if changed.cut else "The diff:", _exact(changed.diff))
    if changed.unrestorable:
        yield f"{run} also changed these, which undo cannot restore:"
        yield _brief("\n".join(f"{each.path} ({each.reason})" for each in changed.unrestorable))


def _briefing(which: str, ended: ev.BriefingFinished | ev.BriefingReceived) -> Iterator[str]:
    if ended.HasField("error"):
        yield from (f"**No answer** {which}:", _prose(ended.error.message))
        return
    yield from (f"**Answer** {which}:", _prose(ended.briefing.text))
    if ended.briefing.done:
        yield from ("What was done:", _prose("\n".join(ended.briefing.done)))


def _when(event: ev.Event) -> str:
    return f"{checked(event.at).ToDatetime():%Y-%m-%d %H:%M}"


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
