"""The sentences about questions between rooms, and about notes for the model."""

from moothall.cli.text import visible
from moothall.v1 import events_pb2 as ev
from moothall_terminal.view.entries import Entry, Notice, Quotation, say
from moothall_terminal.view.screen import YELLOW

SHARING = {
    "off": "Teammates' questions are refused.",
    "ask": "Each question from a teammate gets a card.",
    "team": "Devices that you have said yes to are answered without a card.",
}


def sharing(choice: str) -> Notice:
    return say(f"Sharing is {{}}. {SHARING.get(choice, '')}", choice)


def entries_of(happened: object) -> list[Entry]:
    match happened:
        case ev.SharingChanged(sharing=choice):
            return [sharing(choice)]
        case ev.BriefingRequested(held=False, teammate=who) as asked:
            heading = say("{} asks this room ({}), with no card", who.name, asked.request_id)
            return [Quotation(heading, asked.question)]
        case ev.BriefingAsked(briefing_id=name) as own:
            heading = say("You ask {} ({}). It may wait for their yes", own.name, name)
            return [Quotation(heading, own.question)]
        case (
            ev.BriefingFinished(request_id=name) | ev.BriefingReceived(briefing_id=name) as ended
        ) if ended.HasField("error"):
            return [say("{} got no answer. {}", name, ended.error.message, style=YELLOW)]
        case ev.BriefingFinished(request_id=name, briefing=briefing):
            return _quoted(say("{} was answered", name), briefing, is_whole=False)
        case ev.BriefingReceived(briefing_id=name, teammate=who, briefing=briefing):
            heading = say("{}'s agent answers {}, from the device {}", who.name, name, who.device)
            how = (
                f"/ask give {name} hands it over, and then every write and command in this room "
                "asks, for good."
            )
            unseen = say("Your agent has not seen this.", style="", hint=how)
            return [*_quoted(heading, briefing, is_whole=True), unseen]
        case ev.NotesGiven(name=name, kind=kind):
            given = "The host gave the agent {}'s {}, to read with the next prompt."
            return [say(f"{given} Every later run is tainted.", name, kind, style=YELLOW)]
    return []


def _quoted(heading: Notice, briefing: ev.Briefing, *, is_whole: bool) -> list[Entry]:
    parts = [
        (heading, briefing.text.split("\n")),
        (say("What that agent did, from its tool calls"), list(briefing.done)),
    ]
    # What a model could read and a person could not is spelled out.
    return [
        Quotation(title, "\n".join(visible(line, exact=True) for line in lines), is_whole)
        for title, lines in parts
        if lines
    ]
