"""A room's events as lines for a person to read."""

from urllib.parse import urlsplit

from moothall.address import Address
from moothall.v1 import events_pb2 as ev
from moothall_terminal.screen import BOLD, CYAN, DIM, GREEN, RED, YELLOW, Screen
from moothall_terminal.text import visible

_MARGIN = "  | "
_OUTPUT_LINES = 12
_MESSAGE_LINES = 30
_ANSWERS = {
    ev.ANSWER_ALLOWED: "allowed",
    ev.ANSWER_REFUSED: "refused",
    ev.ANSWER_LAPSED: "lapsed without an answer",
    ev.ANSWER_WITHDRAWN: "withdrawn",
}
_OUTCOMES = {
    ev.RUN_OUTCOME_COMPLETED: "is done",
    ev.RUN_OUTCOME_ABORTED: "was stopped",
    ev.RUN_OUTCOME_FAILED: "failed",
    ev.RUN_OUTCOME_INTERRUPTED: "was interrupted",
    ev.RUN_OUTCOME_REFUSED: "was not passed by the host",
}


class Transcript:
    def __init__(self, screen: Screen) -> None:
        self.cards: dict[str, ev.Event] = {}
        """Those that await the host's answer, by id."""
        self._showing = ev.Event()
        self.names: dict[str, str] = {}
        self.is_host = False
        self._screen = screen
        self._draft = 0
        self._cut_in = False

    def who(self, member_id: str) -> str:
        """The id comes first, since that is the part that its owner did not choose."""
        return f"[{member_id}] {self.names.get(member_id, '')}".rstrip()

    def note(self, text: str, style: str = DIM) -> None:
        self._cut_in = True
        self._screen.line("*", text, style)

    def error(self, kind: str, message: str) -> None:
        self._cut_in = True
        self._screen.line("!", f"{kind}: {message}", RED)

    def show(self, event: ev.Event) -> None:
        kind = event.WhichOneof("body")
        if kind and (show := getattr(self, f"_{kind}", None)):
            self._showing = event
            show(getattr(event, kind), event.actor)
            self._cut_in |= kind != "text_delta"

    def _room_ready(self, ready: ev.RoomReady, _: str) -> None:
        self.note("Invite people with this link. They run `moothall join LINK`.", "")
        self._screen.whole(ready.link)
        for warning in link_warnings(ready):
            self.note(warning, YELLOW)

    def _room_joined(self, joined: ev.RoomJoined, _: str) -> None:
        self.is_host = joined.role == "host"
        self.names[joined.member_id] = joined.name
        self.note(f"You are {self.who(joined.member_id)}. Type a prompt, or /help.", "")

    def _join_waiting(self, _: ev.JoinWaiting, __: str) -> None:
        self.note("You have knocked. The host has two minutes to answer.", "")

    def _connection_lost(self, lost: ev.ConnectionLost, _: str) -> None:
        self.note(f"{lost.error.message} Reconnecting.", YELLOW)

    def _connection_restored(self, _: ev.ConnectionRestored, __: str) -> None:
        self.note("Connected again.")

    def _room_opened(self, opened: ev.RoomOpened, _: str) -> None:
        self.names["host"] = opened.host_name
        self.note(f"{self.who('host')} opened {opened.workspace}. Model: {opened.model}")

    def _room_closed(self, _: ev.RoomClosed, __: str) -> None:
        self.note("The host closed the room.")

    def _join_requested(self, knock: ev.JoinRequested, _: str) -> None:
        self._screen.line("?", f"{knock.request_id}: someone knocks, under the name", YELLOW)
        self._screen.block(_MARGIN, visible(knock.name, exact=True), exact=True)
        self._ask(knock.request_id, "lets them in")

    def _join_decided(self, decided: ev.JoinDecided, _: str) -> None:
        self._settle(decided.request_id, decided.answer)

    def _member_joined(self, joined: ev.MemberJoined, _: str) -> None:
        self.names[joined.member_id] = joined.name
        self.note(f"{self.who(joined.member_id)} joined.")

    def _member_left(self, left: ev.MemberLeft, _: str) -> None:
        self.note(f"{self.who(left.member_id)} {'was removed' if left.kicked else 'left'}.")

    def _chat_posted(self, chat: ev.ChatPosted, actor: str) -> None:
        private = f" privately to {self.who(chat.to)} (the host's log keeps it)" if chat.to else ""
        self._screen.line("#", f"{self.who(actor)} says{private}:", CYAN)
        self._screen.block(_MARGIN, _brief(chat.text, _MESSAGE_LINES))

    def _prompt_queued(self, prompt: ev.PromptQueued, actor: str) -> None:
        self._screen.line(">", f"{self.who(actor)} prompts ({prompt.run_id}):", BOLD)
        text = prompt.text if prompt.held and self.is_host else _brief(prompt.text, _MESSAGE_LINES)
        self._screen.block(_MARGIN, text, exact=prompt.held)
        if prompt.held:
            self._ask(prompt.run_id, "passes it to the agent")

    def _prompt_passed(self, passed: ev.PromptPassed, _: str) -> None:
        self._settle(passed.run_id, ev.ANSWER_ALLOWED)

    def _run_retrying(self, retry: ev.RunRetrying, _: str) -> None:
        self.note(f"{retry.error.message} Trying again in {retry.wait_seconds:g} s.", YELLOW)

    def _run_finished(self, finished: ev.RunFinished, _: str) -> None:
        self.cards.pop(finished.run_id, None)
        if finished.HasField("error"):
            self.error(finished.error.type, finished.error.message)
        self.note(f"{finished.run_id} {_OUTCOMES.get(finished.outcome, 'ended')}.")

    def _text_delta(self, delta: ev.TextDelta, _: str) -> None:
        if delta.draft != self._draft or self._cut_in:
            self._screen.line("<", "agent:", BOLD)
        self._draft, self._cut_in = delta.draft, False
        self._screen.stream(_MARGIN, delta.text)

    def _message_finished(self, message: ev.MessageFinished, _: str) -> None:
        if message.text and not (self._draft and message.draft == self._draft):
            self._screen.line("<", "agent:", BOLD)
            self._screen.block(_MARGIN, message.text)
        self._screen.end_row()

    def _approval_requested(self, card: ev.ApprovalRequested, _: str) -> None:
        body = card.command or card.diff.removesuffix("\n")
        lines = body.split("\n")
        act = "run this command" if card.command else "make this change"
        self._screen.line("?", f"{card.approval_id}: the agent asks to {act}", YELLOW)
        for line in lines:
            style = {"+": GREEN, "-": RED}.get(line[:1], "") if card.diff else BOLD
            self._screen.block(_MARGIN, line, style, exact=True)
        # The facts come last, where a long command cannot push them off the screen.
        if card.path:
            self._screen.block("  in ", card.path, BOLD, exact=True)
        size = f" All {len(lines):,} lines count." if len(lines) > 10 else ""
        size = size or (f" All {len(body):,} characters count." if len(body) > 400 else "")
        taint = "TAINTED. " if card.tainted else ""
        about = f"{taint}{card.reason}{size} Prompted by {self.who(card.author)}."
        self._screen.line("?", about, RED if card.tainted else YELLOW)
        self._ask(card.approval_id, "allows it once")

    def _approval_decided(self, decided: ev.ApprovalDecided, _: str) -> None:
        self._settle(decided.approval_id, decided.answer)

    def _tool_started(self, started: ev.ToolStarted, _: str) -> None:
        subject = started.subject if len(started.subject) <= 200 else f"{started.subject[:200]}..."
        self._screen.line("$", f"{started.tool} {subject}", CYAN)

    def _tool_finished(self, finished: ev.ToolFinished, _: str) -> None:
        if finished.outcome == ev.TOOL_OUTCOME_SUCCEEDED and finished.tool == "read":
            return
        if finished.outcome != ev.TOOL_OUTCOME_SUCCEEDED:
            self._screen.line("$", f"{finished.tool} did not succeed:", CYAN)
        lines = (line[:500] for line in finished.output.rstrip().split("\n"))
        self._screen.block(_MARGIN, _brief("\n".join(lines), _OUTPUT_LINES), DIM)

    def _context_trusted(self, _: ev.ContextTrusted, __: str) -> None:
        self.note("The host trusts what has been said so far.")

    def _context_cleared(self, _: ev.ContextCleared, __: str) -> None:
        self.note("The host emptied the model's context.")

    def _ask(self, card_id: str, yes_does: str) -> None:
        self.cards[card_id] = self._showing
        if self.is_host:
            self._screen.line("?", f"/yes {card_id} {yes_does}. /no {card_id} refuses.", YELLOW)
        else:
            self.note(f"{card_id} waits for the host.")

    def _settle(self, card_id: str, answer: ev.Answer) -> None:
        self.cards.pop(card_id, None)
        self.note(f"{card_id} {_ANSWERS.get(answer, 'settled')}.")


def _brief(text: str, most: int) -> str:
    """With its middle left out if it has too many lines, so that it cannot bury a card."""
    lines = text.split("\n")
    if len(lines) > most:
        lines[most // 2 : 1 - most // 2] = [f"[{len(lines) - most + 1:,} more lines]"]
    return "\n".join(lines)


def link_warnings(ready: ev.RoomReady) -> list[str]:
    warnings = []
    if Address(urlsplit(ready.link).hostname or "", 0).is_loopback:
        warnings.append(
            "The link works on this machine only. For others, use --lan or a shared relay."
        )
    if ready.open_admission:
        warnings.append("Admission is open: anyone who holds the link gets in.")
    return warnings
