"""What Prometheus sees of a room. No label names a room or a person."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge

from moothall.v1 import events_pb2 as ev
from moothall.v1.proposal_pb2 import ProposalDecided, Verdict
from moothall_hostd.room.cards import kinds
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import body_of


class RoomMetrics:
    """The gauges and counters of one room."""

    def __init__(self, state: RoomState, registry: CollectorRegistry) -> None:
        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"moothall_hostd_{name}", meaning, registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"moothall_hostd_{name}", meaning, labels, registry=registry)

        self.connections = gauge("connections", "Guests' connections.")
        self.relay_up = gauge("relay_up", "Whether the relay has the room.")
        self.disconnects = counter("disconnects", "Guests' connections that ended.", "reason")
        self._cards = counter("cards", "Cards that were settled.", "kind", "answer")
        self._runs = counter("runs", "Runs that ended.", "outcome")
        self._verdicts = counter("proposals", "Proposals that were decided.", "verdict")
        self._tokens = counter("model_tokens", "Tokens, as the provider reports them.", "direction")
        # A listener hears of a card's end when the room has forgotten the card, so this is a copy.
        self._open = state.cards.copy()
        queued = gauge("queue_depth", "Prompts that wait to run.")
        queued.set_function(lambda: sum(len(thread.queue) for thread in state.threads))
        threads = gauge("open_threads", "Threads besides the main one.")
        threads.set_function(lambda: len(state.threads.in_copies()))
        gauge("open_cards", "Cards that wait for the host.").set_function(lambda: len(state.cards))
        proposals = gauge("open_proposals", "Proposals that wait for the host.")
        proposals.set_function(lambda: len(list(state.proposals)))
        # Series that exist from the start, so that a rate shows their first increase.
        for outcome in ev.RunOutcome.values()[1:]:
            self._runs.labels(_word(ev.RunOutcome.Name(outcome)))
        for verdict in Verdict.values()[1:]:
            self._verdicts.labels(_word(Verdict.Name(verdict)))
        for direction in ("input", "output"):
            self._tokens.labels(direction)

    def count(self, events: Sequence[ev.Event]) -> None:
        for event in events:
            if card := kinds.track(self._open, event):
                answer = _word(ev.Answer.Name(card.kind.answer_in(event)))
                self._cards.labels(card.kind.name, answer).inc()
            match body := body_of(event):
                case ev.RunFinished():
                    self._runs.labels(_word(ev.RunOutcome.Name(body.outcome))).inc()
                case ProposalDecided():
                    self._verdicts.labels(_word(Verdict.Name(body.verdict))).inc()
                case ev.MessageFinished() | ev.ContextCompacted() | ev.BriefingFinished():
                    self._tokens.labels("input").inc(body.usage.input_tokens)
                    self._tokens.labels("output").inc(body.usage.output_tokens)


def _word(enum_name: str) -> str:
    return enum_name.rpartition("_")[2].lower()
