"""A room's events as lines for a person to read."""

from collections.abc import Sequence

from moothall.cli.text import visible
from moothall.link import link_warnings
from moothall.v1 import events_pb2 as ev
from moothall_terminal.view import briefing_notices, notices
from moothall_terminal.view.cards import Card, card_of
from moothall_terminal.view.notices import origin
from moothall_terminal.view.room_view import RoomView
from moothall_terminal.view.screen import BOLD, CYAN, DIM, GREEN, MARGIN, RED, YELLOW, Screen

_OUTPUT_LINES = 12
_MESSAGE_LINES = 30


class Transcript:
    def __init__(self, screen: Screen) -> None:
        self.view = RoomView()
        self._printed = ""
        """The end of what the running command has printed."""
        self._screen = screen
        self._draft = 0
        self._cut_in = False

    def note(self, text: str, style: str = DIM) -> None:
        self._cut_in = True
        self._screen.line("*", text, style)

    def error(self, kind: str, message: str) -> None:
        self._cut_in = True
        self._screen.line("!", f"{kind}: {message}", RED)

    def table(self, rows: Sequence[tuple[str, str]]) -> None:
        for term, meaning in rows:
            self.note(f"{term:<22} {meaning}", "")

    def link(self, about: str, link: str, warnings: Sequence[str]) -> None:
        self.note(about, "")
        self._screen.whole(link)
        for warning in warnings:
            self.note(warning, YELLOW)

    def diff(self, heading: str, text: str) -> None:
        self.note(f"{heading}:", BOLD)
        for line in text.removesuffix("\n").split("\n"):
            style = {"+": GREEN, "-": RED, "d": BOLD}.get(line[:1], "")
            self._screen.block(MARGIN, line, style, exact=True)

    def show_cards(self) -> None:
        for event in self.view.cards.values():
            self._print(event)

    def show(self, event: ev.Event) -> None:
        self.view.apply(event)
        self._print(event)
        if notice := notices.notice_of(event, self.view):
            self.note(*notice)
        for part in briefing_notices.told(event, self.view):
            if isinstance(part, notices.Notice):
                self.note(*part)
            else:
                self.note(f"{part.heading}:", BOLD)
                text = part.text if part.is_whole else _brief(part.text, _MESSAGE_LINES)
                self._screen.block(MARGIN, text)

    def _print(self, event: ev.Event) -> None:
        kind = event.WhichOneof("body")
        if kind and (show := getattr(self, f"_{kind}", None)):
            show(getattr(event, kind), event)
            self._cut_in |= kind not in ("text_delta", "tool_output")

    def _room_ready(self, ready: ev.RoomReady, _: ev.Event) -> None:
        warnings = link_warnings(ready.link, ready.open_admission)
        warnings += filter(None, [ready.sandbox_warning])
        self.link(notices.INVITATION, ready.link, warnings)

    def _join_requested(self, knock: ev.JoinRequested, event: ev.Event) -> None:
        self._card(card_of(event, self.view), [visible(knock.name, exact=True)])

    def _access_requested(self, asked: ev.AccessRequested, event: ev.Event) -> None:
        note = _brief(asked.note, _OUTPUT_LINES)
        self._card(card_of(event, self.view), note.split("\n") if note else [])

    def _briefing_requested(self, asked: ev.BriefingRequested, event: ev.Event) -> None:
        if asked.held:
            self._card(card_of(event, self.view), asked.question.split("\n"))

    def _import_offered(self, offer: ev.ImportOffered, event: ev.Event) -> None:
        self._card(card_of(event, self.view), offer.text.split("\n"))

    def _approval_requested(self, _: ev.ApprovalRequested, event: ev.Event) -> None:
        card = card_of(event, self.view)
        self._card(card, card.text.split("\n") if card.text else [])

    def _chat_posted(self, chat: ev.ChatPosted, event: ev.Event) -> None:
        heading = f"{self.view.who(event.actor)} {notices.saying(chat, self.view)}:"
        self._screen.line("#", heading, CYAN)
        self._screen.block(MARGIN, _brief(chat.text, _MESSAGE_LINES))

    def _prompt_queued(self, prompt: ev.PromptQueued, event: ev.Event) -> None:
        self._screen.line(">", f"{self.view.who(event.actor)} prompts ({prompt.run_id}):", BOLD)
        if prompt.HasField("task") and not prompt.held:
            self._screen.line(">", origin(prompt.task), DIM)
        is_ours_to_pass = prompt.held and self.view.may("prompt.decide")
        text = prompt.text if is_ours_to_pass else _brief(prompt.text, _MESSAGE_LINES)
        self._screen.block(MARGIN, text, exact=prompt.held)
        if prompt.held:
            if prompt.HasField("task"):
                self._screen.line("?", origin(prompt.task), YELLOW)
            self._ask(card_of(event, self.view))

    def _run_finished(self, finished: ev.RunFinished, _: ev.Event) -> None:
        if finished.HasField("error"):
            self.error(finished.error.type, finished.error.message)

    def _text_delta(self, delta: ev.TextDelta, _: ev.Event) -> None:
        if delta.draft != self._draft or self._cut_in:
            self._screen.line("<", "agent:", BOLD)
        self._draft, self._cut_in = delta.draft, False
        self._screen.stream(MARGIN, delta.text)

    def _message_finished(self, message: ev.MessageFinished, _: ev.Event) -> None:
        if message.text and not (self._draft and message.draft == self._draft):
            self._screen.line("<", "agent:", BOLD)
            self._screen.block(MARGIN, message.text)
        self._screen.end_row()

    def _tool_started(self, started: ev.ToolStarted, _: ev.Event) -> None:
        subject = started.subject if len(started.subject) <= 200 else f"{started.subject[:200]}..."
        self._screen.line("$", f"{started.tool} {subject}", CYAN)
        self._printed = ""

    def _tool_output(self, output: ev.ToolOutput, _: ev.Event) -> None:
        self._screen.stream(MARGIN, output.text)
        self._printed = (self._printed + output.text)[-200:]

    def _tool_finished(self, finished: ev.ToolFinished, _: ev.Event) -> None:
        if finished.outcome == ev.TOOL_OUTCOME_SUCCEEDED and finished.tool == "read":
            return
        printed, self._printed = self._printed.strip(), ""
        # What was shown live is not shown again.
        rest = finished.output.rpartition(printed)[2].strip("\n") if printed else finished.output
        self._screen.end_row()
        if not rest.strip():
            return
        if finished.outcome != ev.TOOL_OUTCOME_SUCCEEDED:
            self._screen.line("$", f"{finished.tool} did not succeed:", CYAN)
        lines = (line[:500] for line in rest.rstrip().split("\n"))
        self._screen.block(MARGIN, _brief("\n".join(lines), _OUTPUT_LINES), DIM)

    def _card(self, card: Card, lines: Sequence[str]) -> None:
        self._screen.line("?", f"{card.id}: {card.heading}", RED if card.is_red else YELLOW)
        for line in lines:
            style = {"+": GREEN, "-": RED}.get(line[:1], "") if card.is_diff else BOLD
            self._screen.block(MARGIN, line, style, exact=True)
        # The facts come last, where a long command cannot push them off the screen.
        if card.path:
            self._screen.block("  in ", visible(card.path, exact=True), BOLD, exact=True)
        for fact in card.facts:
            self._screen.line("?", *fact)
        for warning in card.warnings:
            self._screen.line("!", warning, RED)
        self._ask(card)

    def _ask(self, card: Card) -> None:
        if not card.answers:
            self.note(f"{notices.waiting(card.id)}.")
            return
        yes, no, *others = (f"{answer.command} {answer.effect}." for answer in card.answers)
        self._screen.line("?", f"{yes} {no}", YELLOW)
        for other in others:
            self._screen.line("?", other, DIM)


def _brief(text: str, most: int) -> str:
    """With its middle left out if it has too many lines, so that it cannot bury a card."""
    lines = text.split("\n")
    if len(lines) > most:
        lines[most // 2 : 1 - most // 2] = [f"[{len(lines) - most + 1:,} more lines]"]
    return "\n".join(lines)
