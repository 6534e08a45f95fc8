"""How line mode and the app tell of questions between rooms, and of notes for the model."""

from typing import NamedTuple

from moothall.cli.text import visible
from moothall.v1 import events_pb2 as ev
from moothall_terminal.view.notices import Notice, settled
from moothall_terminal.view.room_view import RoomView, body
from moothall_terminal.view.screen import YELLOW

SHARING = {
    "off": "Teammates' questions are refused.",
    "ask": "Each question from a teammate gets a card.",
    "team": "Devices that you have said yes to are answered without a card.",
}


class Quote(NamedTuple):
    """Someone else's text, under a heading of ours."""

    heading: str
    text: str
    is_whole: bool = False
    """It may be handed to the model, so none of it is folded away."""


def sharing(choice: str) -> str:
    return f"Sharing is {choice}. {SHARING.get(choice, '')}"


def card_facts(asked: ev.BriefingRequested) -> list[Notice]:
    facts = (
        f"Asked by {asked.teammate.name}, on the device {asked.teammate.device}.",
        "The answer draws on this room's conversation and tool calls, and costs you a model call.",
        "Under /ask share team, a device that has had one yes needs no more.",
    )
    return [Notice(fact, YELLOW) for fact in facts]


def told(event: ev.Event, view: RoomView) -> list[Notice | Quote]:
    """The view has applied the event."""
    match body(event):
        case ev.SharingChanged() as changed:
            return [Notice(sharing(changed.sharing))]
        case ev.BriefingRequested(held=False) as asked:
            heading = f"{asked.teammate.name} asks this room ({asked.request_id}), with no card"
            return [Quote(heading, asked.question)]
        case ev.BriefingDecided() as decided:
            return [Notice(f"{settled(decided.request_id, decided.answer)}.")]
        case ev.BriefingFinished() as finished if finished.HasField("error"):
            return [
                Notice(f"{finished.request_id} got no answer. {finished.error.message}", YELLOW)
            ]
        case ev.BriefingFinished() as finished:
            return _quoted(f"{finished.request_id} was answered", finished.briefing, is_whole=False)
        case ev.BriefingAsked() as own:
            heading = f"You ask {own.name} ({own.briefing_id}). It may wait for their yes"
            return [Quote(heading, own.question)]
        case ev.BriefingReceived() as received if received.HasField("error"):
            return [
                Notice(f"{received.briefing_id} got no answer. {received.error.message}", YELLOW)
            ]
        case ev.BriefingReceived(briefing_id=name, teammate=who) as received:
            heading = f"{who.name}'s agent answers {name}, from the device {who.device}"
            how = (
                f"Your agent has not seen this. /ask give {name} hands it over, and then every "
                "write and command in this room asks, for good."
            )
            return [*_quoted(heading, received.briefing, is_whole=True), Notice(how, "")]
        case ev.NotesGiven() as given:
            news = (
                f"The host gave the agent {given.name}'s {given.kind}, to read with the next "
                "prompt. Every later run is tainted."
            )
            return [Notice(news, YELLOW)]
        case ev.ContextCleared() if view.has_notes:
            return [Notice("The taint stays, since the agent was given notes.")]
    return []


def _quoted(heading: str, briefing: ev.Briefing, *, is_whole: bool) -> list[Notice | Quote]:
    parts = [
        (heading, briefing.text.split("\n")),
        ("What that agent did, from its tool calls", list(briefing.done)),
    ]
    # What a model could read and a person could not is spelled out.
    return [
        Quote(title, "\n".join(visible(line, exact=True) for line in lines), is_whole)
        for title, lines in parts
        if lines
    ]
