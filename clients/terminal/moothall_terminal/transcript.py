"""A room's events as lines for a person to read."""

from urllib.parse import urlsplit

from moothall.address import Address
from moothall.v1 import events_pb2 as ev
from moothall_terminal.approval_card import other_answers, show_card
from moothall_terminal.screen import BOLD, CYAN, DIM, MARGIN, RED, YELLOW, Screen
from moothall_terminal.text import visible

_OUTPUT_LINES = 12
_MESSAGE_LINES = 30
_ANSWERS = {
    ev.ANSWER_ALLOWED: "allowed",
    ev.ANSWER_REFUSED: "refused",
    ev.ANSWER_LAPSED: "lapsed without an answer",
    ev.ANSWER_WITHDRAWN: "withdrawn",
}
_WELCOMES = {
    "host": "Type a prompt, or /help.",
    "participant": "Type a prompt, or /help.",
    "viewer": "You can watch and /say things. /access asks the host to let you prompt.",
    "device": "This device answers the host's cards. See /help.",
}
_MODES = {
    "ask": "Writes and commands ask.",
    "edits": "Writes pass and commands ask. Both ask once a guest has prompted.",
    "auto": "Writes and commands pass. Both ask once a guest has prompted.",
    "plan": "Nothing is written or run.",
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
        self.rules: set[str] = set()
        self.role = ""
        self._me = ""
        self._printed = ""
        """The end of what the running command has printed."""
        self._screen = screen
        self._draft = 0
        self._cut_in = False

    @property
    def answers_cards(self) -> bool:
        return self.role in ("host", "device")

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
            self._cut_in |= kind not in ("text_delta", "tool_output")

    def _room_ready(self, ready: ev.RoomReady, _: str) -> None:
        self.note("Invite people with this link. They run `moothall join LINK`.", "")
        self._screen.whole(ready.link)
        for warning in link_warnings(ready):
            self.note(warning, YELLOW)

    def _room_joined(self, joined: ev.RoomJoined, _: str) -> None:
        self.role, self._me = joined.role, joined.member_id
        self.names[joined.member_id] = joined.name
        self.note(
            f"You are {self.who(joined.member_id)}. {_WELCOMES.get(joined.role, 'See /help.')}", ""
        )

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

    def _room_forked(self, forked: ev.RoomForked, _: str) -> None:
        self.note(f"The above was forked from the room {forked.source}. Its guests stayed there.")

    def _join_requested(self, knock: ev.JoinRequested, _: str) -> None:
        self._screen.line("?", f"{knock.request_id}: someone knocks, under the name", YELLOW)
        self._screen.block(MARGIN, visible(knock.name, exact=True), exact=True)
        other = "participant" if knock.role == "viewer" else "viewer"
        otherwise = f"/yes {knock.request_id} {other} seats them as one."
        self._ask(knock.request_id, f"lets them in as a {knock.role}", otherwise)

    def _join_decided(self, decided: ev.JoinDecided, _: str) -> None:
        self._settle(decided.request_id, decided.answer)

    def _member_joined(self, joined: ev.MemberJoined, _: str) -> None:
        self.names[joined.member_id] = joined.name
        how = {"viewer": " as a viewer", "device": " as the host's device"}.get(joined.role, "")
        self.note(f"{self.who(joined.member_id)} joined{how}.")

    def _member_left(self, left: ev.MemberLeft, _: str) -> None:
        how = "was banned" if left.banned else "was removed" if left.kicked else "left"
        self.note(f"{self.who(left.member_id)} {'is no longer paired' if left.expired else how}.")

    def _ban_lifted(self, lifted: ev.BanLifted, _: str) -> None:
        self.note(f"{self.who(lifted.member_id)} may knock again.")

    def _presence_changed(self, presence: ev.PresenceChanged, _: str) -> None:
        if presence.member_id == "host" != self._me:
            self.note(
                "The host is here." if presence.here else "The host is away. Cards will wait."
            )

    def _access_requested(self, asked: ev.AccessRequested, _: str) -> None:
        asker = self.who(asked.member_id)
        self._screen.line("?", f"{asked.request_id}: {asker} asks to prompt", YELLOW)
        if asked.note:
            self._screen.block(MARGIN, _brief(asked.note, _OUTPUT_LINES))
        self._ask(asked.request_id, "makes them a participant")

    def _access_decided(self, decided: ev.AccessDecided, _: str) -> None:
        self._settle(decided.request_id, decided.answer)

    def _role_changed(self, changed: ev.RoleChanged, _: str) -> None:
        if changed.member_id == self._me:
            self.role = changed.role
        self.note(f"{self.who(changed.member_id)} is now a {changed.role}.")

    def _chat_posted(self, chat: ev.ChatPosted, actor: str) -> None:
        private = f" privately to {self.who(chat.to)} (the host's log keeps it)" if chat.to else ""
        self._screen.line("#", f"{self.who(actor)} says{private}:", CYAN)
        self._screen.block(MARGIN, _brief(chat.text, _MESSAGE_LINES))

    def _prompt_queued(self, prompt: ev.PromptQueued, actor: str) -> None:
        self._screen.line(">", f"{self.who(actor)} prompts ({prompt.run_id}):", BOLD)
        text = (
            prompt.text
            if prompt.held and self.answers_cards
            else _brief(prompt.text, _MESSAGE_LINES)
        )
        self._screen.block(MARGIN, text, exact=prompt.held)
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
        self._screen.stream(MARGIN, delta.text)

    def _message_finished(self, message: ev.MessageFinished, _: str) -> None:
        if message.text and not (self._draft and message.draft == self._draft):
            self._screen.line("<", "agent:", BOLD)
            self._screen.block(MARGIN, message.text)
        self._screen.end_row()

    def _approval_requested(self, card: ev.ApprovalRequested, _: str) -> None:
        show_card(self._screen, card, self.who(card.author), self.role)
        self._ask(card.approval_id, "allows it once", *other_answers(card, self.role))

    def _approval_decided(self, decided: ev.ApprovalDecided, _: str) -> None:
        self._settle(decided.approval_id, decided.answer)

    def _tool_started(self, started: ev.ToolStarted, _: str) -> None:
        subject = started.subject if len(started.subject) <= 200 else f"{started.subject[:200]}..."
        self._screen.line("$", f"{started.tool} {subject}", CYAN)
        self._printed = ""

    def _tool_output(self, output: ev.ToolOutput, _: str) -> None:
        self._screen.stream(MARGIN, output.text)
        self._printed = (self._printed + output.text)[-200:]

    def _tool_finished(self, finished: ev.ToolFinished, _: str) -> None:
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

    def _context_trusted(self, _: ev.ContextTrusted, __: str) -> None:
        self.note("The host trusts what has been said so far.")

    def _context_cleared(self, _: ev.ContextCleared, __: str) -> None:
        self.note("The host emptied the model's context.")

    def _context_compacted(self, compacted: ev.ContextCompacted, _: str) -> None:
        self.note(f"The context was filling up, so {compacted.turns:,} turns became a summary.")

    def _mode_changed(self, changed: ev.ModeChanged, _: str) -> None:
        self.note(f"The mode is {changed.mode}. {_MODES.get(changed.mode, '')}")

    def _model_changed(self, changed: ev.ModelChanged, _: str) -> None:
        self.note(f"The model is now {changed.model}")

    def _rule_added(self, rule: ev.RuleAdded, _: str) -> None:
        self.rules.add(rule.rule_id)
        if rule.source != "config":
            self.note(f"Rule {rule.rule_id}: {rule.effect} {rule.text}")

    def _rule_removed(self, removed: ev.RuleRemoved, _: str) -> None:
        self.rules.discard(removed.rule_id)
        self.note(f"Rule {removed.rule_id} is removed.")

    def _ask(self, card_id: str, yes_does: str, *others: str) -> None:
        self.cards[card_id] = self._showing
        if self.answers_cards:
            self._screen.line("?", f"/yes {card_id} {yes_does}. /no {card_id} refuses.", YELLOW)
            for answer in others:
                self._screen.line("?", answer, DIM)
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
