"""Briefings and imports, and the notes that they bring from outside the room."""

from dataclasses import dataclass, field

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.history import ExternalContext
from moothall_hostd.room.state.people import People

PAUSE_BETWEEN_QUESTIONS = 60
_RECEIPTS_KEPT = 200


@dataclass
class Receipt:
    """What is remembered of an import, for the pass that offered it."""

    member_id: str
    digest: bytes
    answer: ev.Answer = ev.ANSWER_UNSPECIFIED
    """Unspecified while its card is open."""


@dataclass
class Outside:
    """The room's dealings with teammates' rooms and with chat services."""

    sharing: str = "ask"
    questions: dict[str, ev.BriefingRequested] = field(default_factory=dict)
    """Teammates' questions, while they wait on a card or are being answered."""
    questioned_at: dict[str, float] = field(default_factory=dict)
    """When each teammate last asked, by name in lower case. Only the last minute is kept."""
    asked: dict[str, ev.BriefingAsked] = field(default_factory=dict)
    """The host's own questions that still lack an answer."""
    receipts: dict[str, Receipt] = field(default_factory=dict)
    """For the last 200 imports, and for any older one that is still open."""
    notes: dict[str, ExternalContext] = field(default_factory=dict)
    """Every briefing and accepted import, whether or not the model has been given it."""

    def recent_askers(self, now: float) -> dict[str, float]:
        since = now - PAUSE_BETWEEN_QUESTIONS
        return {name: at for name, at in self.questioned_at.items() if at > since}

    def apply(self, body: object, at: float, settled: object, people: People) -> None:
        """`settled` is the event that opened the card that this one settles."""
        match body:
            case ev.SharingChanged():
                self.sharing = body.sharing
            case ev.BriefingRequested():
                self.questions[body.request_id] = body
                self.questioned_at = self.recent_askers(at) | {body.teammate.name.lower(): at}
            case ev.BriefingDecided(answer=ev.ANSWER_ALLOWED):
                pass
            case ev.BriefingDecided() | ev.BriefingFinished():
                del self.questions[body.request_id]
            case ev.BriefingAsked():
                self.asked[body.briefing_id] = body
            case ev.BriefingReceived():
                question = self.asked.pop(body.briefing_id).question
                if body.HasField("briefing"):
                    self.notes[body.briefing_id] = _as_notes(question, body)
            case ev.ImportOffered():
                self.receipts[body.offer_id] = Receipt(body.member_id, body.digest)
                if len(self.receipts) > _RECEIPTS_KEPT:
                    del self.receipts[next(x for x, each in self.receipts.items() if each.answer)]
            case ev.ImportDecided(offer_id=offer_id) if isinstance(settled, ev.ImportOffered):
                self.receipts[offer_id].answer = body.answer
                if body.answer == ev.ANSWER_ALLOWED:
                    name = people.members[settled.member_id].name
                    self.notes[offer_id] = ExternalContext(offer_id, "import", name, settled.text)


def _as_notes(question: str, received: ev.BriefingReceived) -> ExternalContext:
    parts = [f"They were asked: {question}", received.briefing.text]
    if done := received.briefing.done:
        parts.append("\n- ".join(["What their agent did, by their log:", *done]))
    return ExternalContext(
        received.briefing_id, "briefing", received.teammate.name, "\n\n".join(parts)
    )
