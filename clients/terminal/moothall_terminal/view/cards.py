"""What a card says and which answers it takes, for line mode and the app alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from moothall.v1 import events_pb2 as ev
from moothall_terminal.view import briefing_notices
from moothall_terminal.view.notices import Notice, certified, origin
from moothall_terminal.view.room_view import RoomView, body
from moothall_terminal.view.screen import RED, YELLOW


@dataclass(frozen=True)
class Answer:
    key: str
    label: str
    command: str
    """The slash command that gives it. It names the card, so it cannot land on another."""
    effect: str
    takes_reason: bool = False


@dataclass(frozen=True)
class Card:
    id: str
    heading: str
    text: str
    """Someone else's, to be shown whole."""
    expires_at: int
    answers: Sequence[Answer]
    """A plain yes, a plain no, and then the rest. None, for someone who only watches."""
    facts: Sequence[Notice] = ()
    warnings: Sequence[str] = ()
    path: str = ""
    is_diff: bool = False
    is_red: bool = False


def card_of(event: ev.Event, view: RoomView) -> Card:
    match body(event):
        case ev.JoinRequested() as knock:
            return _knock(knock, view)
        case ev.AccessRequested() as asked:
            return _access(asked, view)
        case ev.BriefingRequested() as question:
            return _question(question)
        case ev.ImportOffered() as offer:
            return _offer(offer, view)
        case ev.PromptQueued() as held:
            return _held(held, event.actor, view)
    return _approval(event.approval_requested, view)


def _yes_and_no(card_id: str, label: str, effect: str, *, reason: bool = False) -> list[Answer]:
    return [
        Answer("y", label, f"/yes {card_id}", effect),
        Answer("n", "refuse", f"/no {card_id}", "refuses", reason),
    ]


def _knock(knock: ev.JoinRequested, view: RoomView) -> Card:
    name, other = knock.request_id, "participant" if knock.role == "viewer" else "viewer"
    answers = [
        *_yes_and_no(name, f"let in as a {knock.role}", f"lets them in as a {knock.role}"),
        Answer(other[0], f"as a {other}", f"/yes {name} {other}", "seats them as one"),
    ]
    link = f"the invite {knock.invite_id}" if knock.invite_id else "the room's link"
    is_teammate = knock.HasField("teammate")
    who = certified(knock.teammate) if is_teammate else f"They hold {link}, and chose that name."
    return Card(
        name,
        "a teammate knocks" if is_teammate else "someone knocks, under the name",
        knock.name,
        knock.expires_at.seconds,
        answers if view.may("join.decide") else (),
        [Notice(f"{who} Once in, they read the history.", YELLOW)],
    )


def _access(asked: ev.AccessRequested, view: RoomView) -> Card:
    answers = _yes_and_no(asked.request_id, "let them prompt", "makes them a participant")
    facts = [f"Asked by {view.who(asked.member_id)}."]
    if asked.HasField("teammate"):
        facts.append(f"{certified(asked.teammate)} A yes is for that device alone.")
    return Card(
        asked.request_id,
        "a viewer asks to prompt",
        asked.note,
        asked.expires_at.seconds,
        answers if view.may("access.decide") else (),
        [Notice(fact, YELLOW) for fact in facts],
    )


def _question(asked: ev.BriefingRequested) -> Card:
    return Card(
        asked.request_id,
        "a teammate asks your agent",
        asked.question,
        asked.expires_at.seconds,
        _yes_and_no(asked.request_id, "answer", "has the model answer it"),
        briefing_notices.card_facts(asked),
    )


def _offer(offer: ev.ImportOffered, view: RoomView) -> Card:
    facts = (
        f"Offered through the import link {view.who(offer.member_id)}.{_size(offer.text)}",
        "After a yes the agent may repeat it to anyone in the room, and every write and command "
        "here asks, for good.",
    )
    return Card(
        offer.offer_id,
        "a chat service offers your agent notes",
        offer.text,
        offer.expires_at.seconds,
        _yes_and_no(offer.offer_id, "take as notes", "hands it to the agent as notes"),
        [Notice(fact, YELLOW) for fact in facts],
    )


def _held(held: ev.PromptQueued, author: str, view: RoomView) -> Card:
    answers = _yes_and_no(held.run_id, "pass it on", "passes it to the agent")
    about = f"Its run will be tainted.{_size(held.text)} Prompted by {view.who(author)}."
    is_task = held.HasField("task")
    return Card(
        held.run_id,
        "an outside agent's task is held" if is_task else "a guest's prompt is held",
        held.text,
        held.expires_at.seconds,
        answers if view.may("prompt.decide") else (),
        [Notice(fact, YELLOW) for fact in (about, *[origin(held.task)] * is_task)],
    )


def _approval(card: ev.ApprovalRequested, view: RoomView) -> Card:
    text = card.command or card.message or card.diff.removesuffix("\n")
    act = "run this command" if card.command else "make this change" if card.diff else card.tool
    if card.tool == "skill_install":
        act = "install these files as a skill"
    if card.recipient:
        act = f"send this to {card.recipient}"
    if card.mcp_server:
        act = f"call a tool of the MCP server {card.mcp_server}"
    if card.private_files and not text:
        act = "read a private file"
    about = f"{card.reason}{_size(text)} Prompted by {view.who(card.author)}."
    facts = [Notice(f"TAINTED. {about}", RED) if card.tainted else Notice(about, YELLOW)]
    if view.running and view.running.task:
        facts.append(Notice(origin(view.running.task), YELLOW))
    if card.recipient:
        whither = f"The message goes to {card.recipient}, at {card.address}"
        facts.append(Notice(f"Its answer will taint the run. {whither}", YELLOW))
    if card.mcp_server:
        facts.append(
            Notice(f"Those are the exact arguments for its tool {card.mcp_tool!r}.", YELLOW)
        )
    if card.reach:
        asks = " It asks for the network." if card.wants_network and card.sandboxed else ""
        facts.append(Notice(card.reach + asks, YELLOW))
    if card.masked:
        seen = "Only you see it whole." if view.me == "host" else "Only the host sees it whole."
        facts.append(Notice(f"It holds a secret. {seen}", YELLOW))
    return Card(
        card.approval_id,
        f"the agent asks to {act}{' outside the workspace' if card.folder else ''}",
        text,
        card.expires_at.seconds,
        _approval_answers(card, view) if view.may("approval.decide") else (),
        facts,
        card.warnings,
        card.path,
        is_diff=bool(card.diff),
        is_red=bool(card.folder or card.mcp_server or card.private_files),
    )


def _approval_answers(card: ev.ApprovalRequested, view: RoomView) -> list[Answer]:
    name = card.approval_id
    answers = _yes_and_no(name, "allow once", "allows it once", reason=True)
    if card.sandboxed:
        effect = "allows it with the network"
        answers.append(Answer("w", "with network", f"/yes {name} network", effect))
    if ev.CHOICE_ALWAYS in card.choices and view.may("rule.add"):
        effect = f"allows `{card.rule}` from now on"
        if card.private_files:
            effect = "allows it, and shares the private files with every room in this workspace"
        answers.append(Answer("a", "always", f"/always {name}", effect))
    if ev.CHOICE_BLOCK in card.choices:
        effect = f"denies `{'`, `'.join(card.blocks)}` from now on"
        answers.append(Answer("b", "block", f"/block {name}", effect, takes_reason=True))
    if card.offers_trust and view.tainted and not view.has_notes and view.may("context.trust"):
        effect = "vouches for what guests and other agents have said, for the calls after this one"
        answers.append(Answer("t", "trust", "/trust", effect))
    return answers


def _size(text: str) -> str:
    if (lines := text.count("\n") + 1) > 10:
        return f" All {lines:,} lines count."
    return f" All {len(text):,} characters count." if len(text) > 400 else ""
