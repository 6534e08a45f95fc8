"""What Prometheus sees of a room. No label names a room or a person."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.room_state import RoomState


class RoomMetrics:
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
        self._tokens = counter("model_tokens", "Tokens, as the provider reports them.", "direction")
        self._held = {run.id for run in state.queue.values() if run.held_until}
        gauge("queue_depth", "Prompts that wait to run.").set_function(lambda: len(state.queue))
        gauge("open_cards", "Cards that wait for the host.").set_function(
            lambda: (
                len(state.knocks)
                + len(state.access_requests)
                + sum(each.held for each in state.questions.values())
                + len(state.offers)
                + len(self._held)
                + bool(state.run and state.run.card)
            )
        )
        # Series that exist from the start, so that a rate shows their first increase.
        for outcome in ev.RunOutcome.values()[1:]:
            self._runs.labels(_word(ev.RunOutcome.Name(outcome)))
        for direction in ("input", "output"):
            self._tokens.labels(direction)

    def count(self, events: Sequence[ev.Event]) -> None:
        for event in events:
            match body := getattr(event, event.WhichOneof("body") or ""):
                case ev.JoinDecided():
                    self._settle("knock", body.answer)
                case ev.AccessDecided():
                    self._settle("access", body.answer)
                case ev.BriefingDecided():
                    self._settle("briefing", body.answer)
                case ev.ImportDecided():
                    self._settle("import", body.answer)
                case ev.ApprovalDecided():
                    self._settle("approval", body.answer)
                case ev.PromptQueued(held=True):
                    self._held.add(body.run_id)
                case ev.PromptPassed():
                    self._held.remove(body.run_id)
                    self._settle("prompt", ev.ANSWER_ALLOWED)
                case ev.RunFinished():
                    self._runs.labels(_word(ev.RunOutcome.Name(body.outcome))).inc()
                    if body.run_id in self._held:
                        self._held.remove(body.run_id)
                        self._settle("prompt", _answer_to_held(event))
                case ev.MessageFinished() | ev.ContextCompacted() | ev.BriefingFinished():
                    self._tokens.labels("input").inc(body.usage.input_tokens)
                    self._tokens.labels("output").inc(body.usage.output_tokens)

    def _settle(self, kind: str, answer: ev.Answer) -> None:
        self._cards.labels(kind, _word(ev.Answer.Name(answer))).inc()


def _word(enum_name: str) -> str:
    return enum_name.rpartition("_")[2].lower()


def _answer_to_held(event: ev.Event) -> ev.Answer:
    if event.run_finished.outcome != ev.RUN_OUTCOME_REFUSED:
        return ev.ANSWER_WITHDRAWN
    return ev.ANSWER_REFUSED if event.actor else ev.ANSWER_LAPSED
