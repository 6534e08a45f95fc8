"""Every kind of card: what it says, which answers it takes, and the operation that gives them.

A new kind is one function with `@_kind`, here and nowhere else in the terminal client.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from moothall import amounts
from moothall.v1 import events_pb2 as ev
from moothall_terminal.view.cards import approval
from moothall_terminal.view.cards.card import Answer, Card, yes_and_no
from moothall_terminal.view.entries import say
from moothall_terminal.view.notices import certified, origin
from moothall_terminal.view.room_view import RoomView, body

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


@_kind(
    "Card",
    "approval_requested",
    "approval_decided",
    "approval.decide",
    "approval_id",
    approval.REQUESTS,
)
def _approval(event: ev.Event, view: RoomView) -> Card:
    return approval.describe(event, view)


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
            *yes_and_no(f"let in as a {knock.role}", f"lets them in as a {knock.role}"),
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
        yes_and_no("pass it on", "passes it to the agent"),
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
        yes_and_no("let them prompt", "makes them a participant"),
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
        yes_and_no("allow more", f"lets them spend {more}"),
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
        yes_and_no("answer", "has the model answer it"),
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
        yes_and_no("take as notes", "hands it to the agent as notes"),
        [fact],
    )
