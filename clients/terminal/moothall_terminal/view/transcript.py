"""Renders a room's entries as lines, for line mode."""

from moothall.cli.text import visible
from moothall.v1 import events_pb2 as ev
from moothall_terminal.view import entries, notices
from moothall_terminal.view.cards.card import Card
from moothall_terminal.view.cards.kinds import card_of
from moothall_terminal.view.fold import Fold, is_milestone
from moothall_terminal.view.screen import BOLD, CYAN, DIM, GREEN, MARGIN, RED, YELLOW, Screen
from moothall_terminal.view.thread_view import MAIN, ThreadView

_OUTPUT_LINES = 12
_MESSAGE_LINES = 30
_DIFF_STYLES = {"+": GREEN, "-": RED, "d": BOLD}


class Transcript:
    """Prints each entry as it comes, and keeps none.

    Rows of any thread but the main one carry its id. Only the current thread is printed as it is
    written. The others' replies and output are printed whole, when they end.
    """

    def __init__(self, screen: Screen) -> None:
        self._fold = Fold()
        self.view = self._fold.view
        self._screen = screen
        self._thread = self.view.main
        """The thread whose entries are being printed."""
        self._printed: dict[str, str] = {}
        """For each thread, the end of what has been shown of its running command's output."""
        self._streamed: entries.Reply | None = None
        """The reply that has been printed so far, piece by piece."""
        self._is_in_reply = False
        """Nothing has been printed since the last piece of a reply."""

    def note(self, text: str, style: str = DIM) -> None:
        self._line("*", text, style)

    def error(self, kind: str, message: str) -> None:
        self._line("!", f"{kind}: {message}", RED)

    def show_cards(self) -> None:
        for event in self.view.cards.values():
            self._card(card_of(event, self.view))

    def open_review(self, _: ThreadView) -> bool:
        return False

    def show(self, event: ev.Event) -> None:
        made = self._fold.apply(event)
        # A milestone's sentence names its thread.
        self._thread = self.view.thread(MAIN if is_milestone(event) else event.thread_id)
        for entry in made:
            self.add(entry)
        if event.HasField("room_opened") and self._may_start_a_thread():
            self.note("Plain lines go to the main thread. /thread TEXT asks in one of your own.")
        if event.HasField("run_finished") and self._may_propose(self._thread):
            name = self._thread.id
            self.note(f"/diff {name} shows its changes. /propose {name} puts them to the host.")
        self._thread = self.view.main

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
                    self._screen.block(
                        self._margin, line, _DIFF_STYLES.get(line[:1], ""), exact=True
                    )
            case entries.Quotation(heading, text, is_whole):
                self.note(f"{heading.text}:", BOLD)
                self._screen.block(self._margin, text if is_whole else _brief(text, _MESSAGE_LINES))
            case entries.Chat(author, to, text):
                self._line("#", f"{author} {notices.saying(to)}:", CYAN)
                self._screen.block(self._margin, _brief(text, _MESSAGE_LINES))
            case entries.Prompt(stage="queued") if entry.run_id not in self.view.cards:
                self._prompt(entry)
            case Card():
                self._card(entry)
            case entries.Reply():
                self._reply(entry)
            case entries.ToolUse():
                self._tool_use(entry)

    def _may_start_a_thread(self) -> bool:
        view = self.view
        is_guest_in_main = view.me != "host" and not view.current.id
        return is_guest_in_main and view.has_threads and view.may("thread.start")

    def _may_propose(self, thread: ThreadView) -> bool:
        return thread.has_copy and thread.owner == self.view.me and not thread.queue

    @property
    def _margin(self) -> str:
        return f"  {visible(self._thread.id)} | " if self._thread.id else MARGIN

    @property
    def _is_live(self) -> bool:
        return self._thread is self.view.current

    def _line(self, mark: str, text: str, style: str) -> None:
        self._is_in_reply = False
        self._screen.line(mark, f"{self._thread.id}: {text}" if self._thread.id else text, style)

    def _prompt(self, prompt: entries.Prompt, card: Card | None = None) -> None:
        self._line(">", f"{prompt.author} prompts ({prompt.run_id}):", BOLD)
        if prompt.origin and not card:
            self._line(">", prompt.origin.text, DIM)
        text = prompt.text if card and card.answers else _brief(prompt.text, _MESSAGE_LINES)
        self._screen.block(self._margin, text, exact=card is not None)
        if prompt.origin and card:
            self._line("?", prompt.origin.text, YELLOW)

    def _reply(self, reply: entries.Reply) -> None:
        is_begun = reply is self._streamed
        if is_begun and not self._is_live:
            is_begun, self._streamed = False, None
        if reply.is_streaming and self._is_live:
            if not (is_begun and self._is_in_reply):
                self._line("<", "agent:", BOLD)
            self._screen.stream(self._margin, reply.pieces[-1] if is_begun else reply.text)
            self._is_in_reply, self._streamed = True, reply
        elif is_begun:
            self._screen.end_row()
        elif reply.text and not reply.is_streaming:
            self._line("<", "agent:", BOLD)
            self._screen.block(self._margin, reply.text)

    def _tool_use(self, use: entries.ToolUse) -> None:
        succeeded = use.outcome == ev.TOOL_OUTCOME_SUCCEEDED
        if use.stage == "started":
            subject = use.subject if len(use.subject) <= 200 else f"{use.subject[:200]}..."
            self._line("$", f"{use.tool} {subject}", CYAN)
            self._printed.pop(self._thread.id, None)
        elif use.stage == "printing" and self._is_live:
            self._screen.stream(self._margin, use.latest_output)
            self._printed[self._thread.id] = use.output[-200:]
        elif use.stage == "ended" and not (succeeded and use.tool == "read"):
            printed = self._printed.pop(self._thread.id, "").strip()
            # What was shown live is not shown again.
            rest = use.output.rpartition(printed)[2].strip("\n") if printed else use.output
            if self._is_live:
                self._screen.end_row()
            if not rest.strip():
                return
            if not succeeded:
                self._line("$", f"{use.tool} did not succeed:", CYAN)
            lines = (line[:500] for line in rest.rstrip().split("\n"))
            self._screen.block(self._margin, _brief("\n".join(lines), _OUTPUT_LINES), DIM)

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
        self._is_in_reply = False
        self._screen.line("?", card.title, RED if card.is_red else YELLOW)
        text = _brief(card.text, _OUTPUT_LINES) if card.is_remark else card.text
        for line in text.split("\n") if text else ():
            style = {"+": GREEN, "-": RED}.get(line[:1], "") if card.is_diff else BOLD
            self._screen.block(self._margin, line, style, exact=True)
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
