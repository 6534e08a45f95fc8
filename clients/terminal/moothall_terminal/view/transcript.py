"""Renders a room's entries as lines, for line mode."""

from moothall.cli.text import visible
from moothall.v1 import events_pb2 as ev
from moothall_terminal.view import entries, notices
from moothall_terminal.view.cards import Card, card_of
from moothall_terminal.view.fold import Fold
from moothall_terminal.view.screen import BOLD, CYAN, DIM, GREEN, MARGIN, RED, YELLOW, Screen

_OUTPUT_LINES = 12
_MESSAGE_LINES = 30
_DIFF_STYLES = {"+": GREEN, "-": RED, "d": BOLD}


class Transcript:
    """Prints each entry as it comes, and keeps none."""

    def __init__(self, screen: Screen) -> None:
        self._fold = Fold()
        self.view = self._fold.view
        self._screen = screen
        self._printed = ""
        """The end of what the running command has printed."""
        self._is_in_reply = False
        """Nothing has been printed since the last piece of a reply."""

    def note(self, text: str, style: str = DIM) -> None:
        self._line("*", text, style)

    def error(self, kind: str, message: str) -> None:
        self._line("!", f"{kind}: {message}", RED)

    def show_cards(self) -> None:
        for event in self.view.cards.values():
            self._card(card_of(event, self.view))

    def show(self, event: ev.Event) -> None:
        for entry in self._fold.apply(event):
            self.add(entry)

    def add(self, entry: entries.Entry) -> None:
        match entry:
            case entries.Notice():
                self.note(entry.with_hint, entry.style)
            case entries.RunEnd(error=error) if error:
                self.error(error.type, error.message)
                self.add(entry.notice)
            case entries.Verdict() | entries.Changes() | entries.RunEnd():
                self.add(entry.notice)
            case entries.Link(about, link, warnings):
                self.note(about, "")
                self._screen.whole(link)
                for warning in filter(None, warnings):
                    self.note(warning, YELLOW)
            case entries.Table(rows):
                for term, meaning in rows:
                    self.note(f"{term:<22} {meaning}", "")
            case entries.Diff(title, text):
                self.note(f"{title}:", BOLD)
                for line in text.removesuffix("\n").split("\n"):
                    self._screen.block(MARGIN, line, _DIFF_STYLES.get(line[:1], ""), exact=True)
            case entries.Quotation(heading, text, is_whole):
                self.note(f"{heading.text}:", BOLD)
                self._screen.block(MARGIN, text if is_whole else _brief(text, _MESSAGE_LINES))
            case entries.Chat(author, to, text):
                self._line("#", f"{author} {notices.saying(to)}:", CYAN)
                self._screen.block(MARGIN, _brief(text, _MESSAGE_LINES))
            case entries.Prompt(stage="queued") if entry.run_id not in self.view.cards:
                self._prompt(entry)
            case Card():
                self._card(entry)
            case entries.Reply():
                self._reply(entry)
            case entries.ToolUse():
                self._tool_use(entry)

    def _line(self, mark: str, text: str, style: str) -> None:
        self._is_in_reply = False
        self._screen.line(mark, text, style)

    def _prompt(self, prompt: entries.Prompt, card: Card | None = None) -> None:
        self._line(">", f"{prompt.author} prompts ({prompt.run_id}):", BOLD)
        if prompt.origin and not card:
            self._line(">", prompt.origin.text, DIM)
        text = prompt.text if card and card.answers else _brief(prompt.text, _MESSAGE_LINES)
        self._screen.block(MARGIN, text, exact=card is not None)
        if prompt.origin and card:
            self._line("?", prompt.origin.text, YELLOW)

    def _reply(self, reply: entries.Reply) -> None:
        is_new = not reply.version
        if reply.is_streaming:
            if is_new or not self._is_in_reply:
                self._line("<", "agent:", BOLD)
            self._screen.stream(MARGIN, reply.pieces[-1])
            self._is_in_reply = True
            return
        if is_new and reply.text:
            self._line("<", "agent:", BOLD)
            self._screen.block(MARGIN, reply.text)
        self._screen.end_row()

    def _tool_use(self, use: entries.ToolUse) -> None:
        succeeded = use.outcome == ev.TOOL_OUTCOME_SUCCEEDED
        if use.stage == "started":
            subject = use.subject if len(use.subject) <= 200 else f"{use.subject[:200]}..."
            self._line("$", f"{use.tool} {subject}", CYAN)
            self._printed = ""
        elif use.stage == "printing":
            self._screen.stream(MARGIN, use.latest_output)
            self._printed = use.output[-200:]
        elif use.stage == "ended" and not (succeeded and use.tool == "read"):
            printed, self._printed = self._printed.strip(), ""
            # What was shown live is not shown again.
            rest = use.output.rpartition(printed)[2].strip("\n") if printed else use.output
            self._screen.end_row()
            if not rest.strip():
                return
            if not succeeded:
                self._line("$", f"{use.tool} did not succeed:", CYAN)
            lines = (line[:500] for line in rest.rstrip().split("\n"))
            self._screen.block(MARGIN, _brief("\n".join(lines), _OUTPUT_LINES), DIM)

    def _card(self, card: Card) -> None:
        if held := self.view.thread(card.thread_id).queue.get(card.id):
            self._prompt(held, card)
        else:
            self._card_body(card)
        if not card.answers:
            self.note(f"{notices.waiting(card.id)}.")
            return
        yes, no, *others = (f"{answer.command} {answer.effect}." for answer in card.answers)
        self._line("?", f"{yes} {no}", YELLOW)
        for other in others:
            self._line("?", other, DIM)

    def _card_body(self, card: Card) -> None:
        self._line("?", card.title, RED if card.is_red else YELLOW)
        text = _brief(card.text, _OUTPUT_LINES) if card.is_remark else card.text
        for line in text.split("\n") if text else ():
            style = {"+": GREEN, "-": RED}.get(line[:1], "") if card.is_diff else BOLD
            self._screen.block(MARGIN, line, style, exact=True)
        # The facts come last, where a long command cannot push them off the screen.
        if card.path:
            self._screen.block("  in ", visible(card.path, exact=True), BOLD, exact=True)
        for fact, style in card.styled_facts():
            self._line("?", fact, style)
        for warning in card.warnings:
            self._line("!", warning, RED)


def _brief(text: str, most: int) -> str:
    """With its middle left out if it has too many lines, so that it cannot bury a card."""
    lines = text.split("\n")
    if len(lines) > most:
        lines[most // 2 : 1 - most // 2] = [f"[{len(lines) - most + 1:,} more lines]"]
    return "\n".join(lines)
