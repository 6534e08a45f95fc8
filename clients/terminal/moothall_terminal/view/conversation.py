"""The conversation as a list of entries: a fold over the events, with no widgets and no I/O."""

from dataclasses import dataclass

from moothall.link import link_warnings
from moothall.v1 import events_pb2 as ev
from moothall_terminal.view import briefing_notices, notices
from moothall_terminal.view.room_view import Prompt, RoomView, body
from moothall_terminal.view.screen import RED, YELLOW

_LIVE_OUTPUT = 20_000


@dataclass(eq=False, kw_only=True, slots=True)
class Entry:
    version: int = 0
    """It grows with each change."""


@dataclass(eq=False, slots=True)
class Note(Entry):
    text: str
    style: str


@dataclass(eq=False, slots=True)
class Table(Entry):
    rows: tuple[tuple[str, str], ...]


@dataclass(eq=False, slots=True)
class OwnLink(Entry):
    """One that our own hostd made, or a token of its."""

    link: str


@dataclass(eq=False, slots=True)
class Speech(Entry):
    """A person's prompt or chat."""

    author: str
    about: str
    text: str
    is_chat: bool = False


@dataclass(eq=False, slots=True)
class Quotation(Entry):
    quote: briefing_notices.Quote


@dataclass(eq=False, slots=True)
class Diff(Entry):
    heading: str
    text: str


@dataclass(eq=False, slots=True)
class Message(Entry):
    """The model's."""

    text: str = ""
    draft: int = 0


@dataclass(eq=False, slots=True)
class ToolUse(Entry):
    tool: str
    arguments: str
    subject: str = ""
    diff: str = ""
    """From its result, or else from its card."""
    verdict: str = ""
    output: str = ""
    outcome: int = ev.TOOL_OUTCOME_UNSPECIFIED


class Conversation:
    def __init__(self) -> None:
        self.view = RoomView()
        self.entries: list[Entry] = []
        self._writing: Message | None = None
        self._arguments: dict[str, str] = {}
        self._calls: dict[str, ToolUse] = {}
        self._asking: ToolUse | None = None

    def apply(self, event: ev.Event) -> None:
        # A prompt waits in the queue, so that it does not cut into the reply to another.
        if prompt := self.view.queue.get(event.run_started.run_id or event.run_finished.run_id):
            self._prompt(prompt)
        self.view.apply(event)
        match body(event):
            case ev.TextDelta() as delta:
                message = self._message(delta.draft)
                message.text += delta.text
            case ev.MessageFinished() as finished:
                if finished.text or self._writing:
                    self._message(finished.draft).text = finished.text
                self._writing = None
                self._arguments = {call.call_id: call.arguments for call in finished.calls}
                self._notice(event)
            case ev.RunRetrying():
                self._void_draft()
                self._notice(event)
            case ev.RunFinished() as ended:
                if not self.view.running:
                    self._writing = None
                if ended.HasField("error"):
                    self.entries.append(Note(ended.error.message, RED))
                if ended.outcome != ev.RUN_OUTCOME_COMPLETED:
                    self._notice(event)
            case ev.ChatPosted() as chat:
                about = notices.saying(chat, self.view)
                self.entries.append(Speech(self.view.who(event.actor), about, chat.text, True))
            case ev.ApprovalRequested() as card:
                use = self._asking = self._use(card.call_id, card.tool)
                use.verdict = notices.waiting(card.approval_id)
                # A card's secret is for the host's eyes only while the card is open.
                if not card.masked:
                    use.subject, use.diff = card.command or card.path or card.recipient, card.diff
            case ev.ApprovalDecided() as decided if self._asking:
                self._asking.verdict = notices.settled(decided.approval_id, decided.answer)
                self._asking.version += 1
            case ev.ToolStarted() as started:
                self._use(started.call_id, started.tool).subject = started.subject
            case ev.ToolOutput(call_id=call_id, text=text) if call_id in self._calls:
                use = self._use(call_id, "")
                use.output = (use.output + text)[-_LIVE_OUTPUT:]
            case ev.ToolFinished() as result:
                use = self._use(result.call_id, result.tool)
                is_cut_short = result.outcome == ev.TOOL_OUTCOME_INTERRUPTED and use.output
                printed = f"{use.output.rstrip()}\n" if is_cut_short else ""
                use.output, use.outcome = printed + result.output, result.outcome
                use.diff = result.change.diff or use.diff
                del self._calls[result.call_id]
            case ev.RoomReady() as ready:
                self.entries += [Note(notices.INVITATION, ""), OwnLink(ready.link)]
                for warning in link_warnings(ready.link, ready.open_admission):
                    self.entries.append(Note(warning, YELLOW))
                if ready.sandbox_warning:
                    self.entries.append(Note(ready.sandbox_warning, YELLOW))
            case _:
                self._notice(event)

    def _notice(self, event: ev.Event) -> None:
        if notice := notices.notice_of(event, self.view):
            self.entries.append(Note(*notice))
        for part in briefing_notices.told(event, self.view):
            self.entries.append(
                Note(*part) if isinstance(part, notices.Notice) else Quotation(part)
            )

    def _prompt(self, prompt: Prompt) -> None:
        about = f"{prompt.run_id} · {notices.origin(prompt.task)}" if prompt.task else prompt.run_id
        self.entries.append(Speech(self.view.who(prompt.author), about, prompt.text))

    def _message(self, draft: int) -> Message:
        if self._writing is None or self._writing.draft != draft:
            self._void_draft()
            self._writing = Message(draft=draft)
            self.entries.append(self._writing)
        self._writing.version += 1
        return self._writing

    def _void_draft(self) -> None:
        if self._writing:
            self._writing.text = ""
            self._writing.version += 1
        self._writing = None

    def _use(self, call_id: str, tool: str) -> ToolUse:
        if call_id not in self._calls:
            self._calls[call_id] = ToolUse(tool, self._arguments.get(call_id, ""))
            self.entries.append(self._calls[call_id])
        self._calls[call_id].version += 1
        return self._calls[call_id]
