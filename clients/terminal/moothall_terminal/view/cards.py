"""Every kind of card: what it says, which answers it takes, and the operation that gives them.

A new kind is one function with `@_kind`, here and nowhere else in the terminal client.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from moothall import amounts
from moothall.cli.text import visible
from moothall.v1 import events_pb2 as ev
from moothall_terminal.view.entries import Entry, Notice, say
from moothall_terminal.view.notices import certified, origin
from moothall_terminal.view.room_view import RoomView, body
from moothall_terminal.view.screen import RED, YELLOW


@dataclass(frozen=True)
class Answer:
    """One of the answers that a card offers."""

    key: str
    label: str
    command: str
    """The slash command that gives it. ID becomes the card's id, so it cannot land on another."""
    effect: str
    takes_reason: bool = False


@dataclass(eq=False, slots=True)
class Card(Entry):
    """A question for the host, as one member sees it."""

    heading: str
    text: str
    """Someone else's, to be shown whole."""
    source: Notice
    """Whom it comes from."""
    answers: Sequence[Answer]
    """A plain yes, a plain no, and then the rest. Someone who only watches has none."""
    facts: Sequence[str] = ()
    reason: str = ""
    warnings: Sequence[str] = ()
    path: str = ""
    is_tainted: bool = False
    is_diff: bool = False
    is_red: bool = False
    is_remark: bool = False
    """A yes is not a yes to the text, so line mode may leave out its middle."""
    id: str = field(init=False)
    noun: str = field(init=False)
    expires_at: int = field(init=False)
    thread_id: str = field(init=False)

    @property
    def title(self) -> str:
        return f"{self.id}{self.thread_id and f' in {self.thread_id}'}: {self.heading}"

    def styled_facts(self) -> list[tuple[str, str]]:
        lead = ("TAINTED." if self.is_tainted else "", self.reason, self.size(), self.source.text)
        first = (" ".join(filter(None, lead)), RED if self.is_tainted else YELLOW)
        return [first, *((fact, YELLOW) for fact in self.facts)]

    def size(self) -> str:
        if self.is_remark:
            return ""
        if (lines := self.text.count("\n") + 1) > 10:
            return f"All {lines:,} lines count."
        return f"All {len(self.text):,} characters count." if len(self.text) > 400 else ""


_Describe = Callable[[ev.Event, RoomView], Card]


@dataclass(frozen=True)
class CardKind:
    """How one kind of card is described and answered."""

    noun: str
    operation: str
    id_field: str
    """The name of the card's id, in both of its events and in the operation's request."""
    requests: Mapping[str, Mapping[str, Any]]
    """For each command that answers it, the request's other fields. `reason` takes typed text."""
    describe: _Describe

    def id_in(self, event: ev.Event) -> str:
        return str(getattr(body(event), self.id_field))


OPENED_BY: dict[str, CardKind] = {}
"""By the event that opens the card. An event with a `held` field opens one only if that is set."""
SETTLED_BY: dict[str, CardKind] = {}
_YES_OR_NO = {"/yes ID": {"allow": True}, "/no ID": {"allow": False}}


def card_of(event: ev.Event, view: RoomView) -> Card:
    name = event.WhichOneof("body") or ""
    kind = OPENED_BY[name]
    card = kind.describe(event, view)
    card.id, card.noun, card.thread_id = kind.id_in(event), kind.noun, event.thread_id
    card.expires_at = getattr(event, name).expires_at.seconds
    answers = card.answers if view.may(kind.operation) else ()
    card.answers = [replace(each, command=each.command.replace("ID", card.id)) for each in answers]
    return card


def _kind(
    noun: str,
    opened_by: str,
    settled_by: str,
    operation: str,
    id_field: str,
    requests: Mapping[str, Mapping[str, Any]] = _YES_OR_NO,
) -> Callable[[_Describe], _Describe]:
    def register(describe: _Describe) -> _Describe:
        kind = CardKind(noun, operation, id_field, requests, describe)
        OPENED_BY[opened_by] = SETTLED_BY[settled_by] = kind
        return describe

    return register


def _yes_and_no(label: str, effect: str, *, reason: bool = False) -> list[Answer]:
    no = Answer("n", "refuse", "/no ID", "refuses", reason)
    return [Answer("y", label, "/yes ID", effect), no]


_CHOICES: dict[str, dict[str, Any]] = {
    "/yes ID": {"choice": "CHOICE_ONCE"},
    "/yes ID network": {"choice": "CHOICE_ONCE", "network": True},
    "/yes ID thread": {"choice": "CHOICE_THREAD"},
    "/yes ID person": {"choice": "CHOICE_PERSON"},
    "/yes ID project": {"choice": "CHOICE_ALWAYS"},
    "/yes ID outside": {"choice": "CHOICE_ONCE", "unsandboxed": True},
    "/always ID": {"choice": "CHOICE_ALWAYS"},
    "/no ID": {"choice": "CHOICE_REJECT", "reason": ""},
    "/block ID": {"choice": "CHOICE_BLOCK", "reason": ""},
}


@_kind("Card", "approval_requested", "approval_decided", "approval.decide", "approval_id", _CHOICES)
def _approval(event: ev.Event, view: RoomView) -> Card:
    asked = event.approval_requested
    run = view.thread(event.thread_id).running
    facts = [run.origin.text] if run and run.origin else []
    if asked.network_host:
        facts.append(f"This command is running, and waits to {_action(asked)}.")
    if asked.recipient:
        whither = f"The message goes to {asked.recipient}, at {asked.address}"
        facts.append(f"Its answer will taint the run. {whither}")
    if asked.mcp_server:
        tool = visible(asked.mcp_tool, exact=True)
        facts.append(f"Those are the exact arguments for its tool '{tool}'.")
    if asked.reach:
        network = " It asks for the network." if asked.wants_network and asked.sandboxed else ""
        facts.append(asked.reach + network)
    if asked.masked:
        seen = "Only you see it whole." if view.me == "host" else "Only the host sees it whole."
        facts.append(f"It holds a secret. {seen}")
    return Card(
        f"the agent asks to {_action(asked)}{' outside the workspace' if asked.folder else ''}",
        "\n".join(filter(None, (asked.command, asked.message, asked.diff.removesuffix("\n")))),
        say("Prompted by {}.", view.who(asked.author)),
        _network_answers(asked, view) if asked.network_host else _approval_answers(asked, view),
        facts,
        asked.reason,
        asked.warnings,
        asked.path,
        is_tainted=asked.tainted,
        is_diff=bool(asked.diff) and not (asked.command or asked.message),
        is_red=bool(asked.folder or asked.mcp_server or asked.private_files),
    )


def _action(asked: ev.ApprovalRequested) -> str:
    if host := asked.network_host:
        return f"connect to {f'[{host}]' if ':' in host else host}:{asked.network_port}"
    if asked.mcp_server:
        return f"call a tool of the MCP server {asked.mcp_server}"
    if asked.recipient:
        return f"send this to {asked.recipient}"
    if asked.tool == "skill_install":
        return "install these files as a skill"
    if asked.command or asked.diff:
        return "run this command" if asked.command else "make this change"
    if asked.private_files:
        return "read a private file"
    return f"use {asked.tool}" if asked.message else asked.tool


def _network_answers(asked: ev.ApprovalRequested, view: RoomView) -> list[Answer]:
    answers = _yes_and_no("for this command", "allows that name for this command", reason=True)
    if ev.CHOICE_THREAD in asked.choices:
        effect = "allows that name for every command in this thread"
        answers.append(Answer("h", "for this thread", "/yes ID thread", effect))
    if ev.CHOICE_ALWAYS in asked.choices and view.may("network.revoke"):
        effect = "allows that name in every thread of every room in this workspace"
        answers.append(Answer("a", "for the project", "/yes ID project", effect))
    return answers


def _approval_answers(asked: ev.ApprovalRequested, view: RoomView) -> list[Answer]:
    answers = _yes_and_no("allow once", "allows it once", reason=True)
    author = view.who(asked.author)
    if ev.CHOICE_THREAD in asked.choices:
        effect = f"allows it, and lets {author} run commands in this thread without asking"
        answers.append(Answer("h", "in this thread", "/yes ID thread", effect))
    if ev.CHOICE_PERSON in asked.choices and view.may("leave.revoke"):
        effect = f"allows it, and lets {author} run commands in every thread without asking"
        answers.append(Answer("e", "in every thread", "/yes ID person", effect))
    if asked.offers_network:
        answers.append(Answer("w", "with network", "/yes ID network", "allows it with the network"))
    if asked.offers_unsandboxed and view.me == "host":
        effect = "runs it once as you, with your files, your keys and the network"
        answers.append(Answer("o", "outside the sandbox", "/yes ID outside", effect))
    if ev.CHOICE_ALWAYS in asked.choices and view.may("rule.add"):
        effect = f"allows `{asked.rule}` from now on"
        if asked.private_files:
            effect = "allows it, and shares the private files with every room in this workspace"
        answers.append(Answer("a", "always", "/always ID", effect))
    if ev.CHOICE_BLOCK in asked.choices:
        effect = f"denies `{'`, `'.join(asked.blocks)}` from now on"
        answers.append(Answer("b", "block", "/block ID", effect, takes_reason=True))
    status = view.status
    can_lift = status is None or (status.tainted and not status.taint_is_permanent)
    if asked.offers_trust and can_lift and view.may("context.trust"):
        effect = "vouches for what guests and other agents have said, for the calls after this one"
        answers.append(Answer("t", "trust", "/trust", effect))
    return answers


_ROLES = {f"/yes ID {role}": {"allow": True, "role": role} for role in ("viewer", "participant")}


@_kind("Knock", "join_requested", "join_decided", "join.decide", "request_id", _YES_OR_NO | _ROLES)
def _knock(event: ev.Event, _: RoomView) -> Card:
    knock = event.join_requested
    other = "participant" if knock.role == "viewer" else "viewer"
    link = say("the invite {}", knock.invite_id) if knock.invite_id else say("the room's link")
    is_teammate = knock.HasField("teammate")
    who = (
        certified(knock.teammate)
        if is_teammate
        else say("They hold {}, and chose that name.", link)
    )
    return Card(
        "a teammate knocks" if is_teammate else "someone knocks, under the name",
        knock.name.replace("\n", "<U+000A>"),
        say("{} Once in, as a {}, they read the history.", who, knock.role),
        [
            *_yes_and_no(f"let in as a {knock.role}", f"lets them in as a {knock.role}"),
            Answer(other[0], f"as a {other}", f"/yes ID {other}", "seats them as one"),
        ],
    )


@_kind("Prompt", "prompt_queued", "prompt_passed", "prompt.decide", "run_id")
def _held_prompt(event: ev.Event, view: RoomView) -> Card:
    held = event.prompt_queued
    is_task = held.HasField("task")
    return Card(
        "an outside agent's task is held" if is_task else "a guest's prompt is held",
        held.text,
        say("Prompted by {}.", view.who(event.actor)),
        _yes_and_no("pass it on", "passes it to the agent"),
        [origin(held.task).text] if is_task else [],
        "Its run will be tainted.",
    )


@_kind("Request", "access_requested", "access_decided", "access.decide", "request_id")
def _access(event: ev.Event, view: RoomView) -> Card:
    asked = event.access_requested
    device = f"{certified(asked.teammate).text} A yes is for that device alone."
    return Card(
        "a viewer asks to prompt",
        asked.note,
        say("Asked by {}.", view.who(asked.member_id)),
        _yes_and_no("let them prompt", "makes them a participant"),
        [device] if asked.HasField("teammate") else [],
        is_remark=True,
    )


@_kind("Request", "budget_requested", "budget_decided", "budget.decide", "request_id")
def _spending(event: ev.Event, view: RoomView) -> Card:
    asked = event.budget_requested
    more = f"{amounts.dollars(asked.more.usd)} more"
    unpriced = f"{asked.more.tokens:,} more tokens with no known price"
    return Card(
        "a guest has reached the spending cap",
        "",
        say(f"{{}} has spent {amounts.spending(asked.spent)}.", view.who(asked.member_id)),
        _yes_and_no("allow more", f"lets them spend {more}"),
        [f"A yes allows {more}, or {unpriced}. Their runs wait until you answer."],
    )


@_kind("Question", "briefing_requested", "briefing_decided", "briefing.decide", "request_id")
def _question(event: ev.Event, _: RoomView) -> Card:
    asked = event.briefing_requested
    facts = (
        "The answer draws on this room's conversation and tool calls, and costs you a model call.",
        "If you share with the team, a device that has had one yes needs no more.",
    )
    return Card(
        "a teammate asks your agent",
        asked.question,
        say("Asked by {}, on the device {}.", asked.teammate.name, asked.teammate.device),
        _yes_and_no("answer", "has the model answer it"),
        facts,
    )


@_kind("Import", "import_offered", "import_decided", "import.decide", "offer_id")
def _import(event: ev.Event, view: RoomView) -> Card:
    offer = event.import_offered
    fact = (
        "After a yes the agent may repeat it to anyone in the room, and every write and command "
        "here asks, for good."
    )
    return Card(
        "a chat service offers your agent notes",
        offer.text,
        say("Offered through the import link {}.", view.who(offer.member_id)),
        _yes_and_no("take as notes", "hands it to the agent as notes"),
        [fact],
    )
