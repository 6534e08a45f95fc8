"""What the model knew when it made its current turn's calls, and what it had not heard yet."""

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.history import History
from moothall_hostd.room.state.run import Run
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.tools.seen import Sighting, Written

_MAX_SIGHTINGS = 20_000


class CallHistory:
    """Which files the model has seen, and which of its calls the host refused last.

    It is kept in memory alone. Whatever it forgets, the model has to read again.
    """

    def __init__(self) -> None:
        self._sightings: dict[str, Sighting] = {}
        self._last_refused: dict[str, str] = {}
        """By thread."""

    def note_sighting(self, call: ev.ToolCall, sighting: Sighting) -> None:
        self._sightings[call.call_id] = sighting
        if len(self._sightings) > _MAX_SIGHTINGS:
            del self._sightings[next(iter(self._sightings))]

    def note_refusal(self, context: RunContext, call: ev.ToolCall) -> None:
        threads = context.state.threads
        self._last_refused = {x: last for x, last in self._last_refused.items() if threads.get(x)}
        self._last_refused[context.thread.id] = call.call_id

    def has_unheard_refusal(self, run: Run) -> bool:
        """Whether the host has refused a call of the current turn, or let its card lapse."""
        _, unheard = _split_results(run.history)
        return self._last_refused.get(run.thread_id) in unheard

    def sightings(self, history: History) -> tuple[Sighting, ...]:
        """Those of the calls that are still in the model's context, oldest first."""
        heard, unheard = _split_results(history)
        # The model knows what it wrote without waiting for the result, but not what it read.
        written = [each for each in unheard if isinstance(self._sightings.get(each), Written)]
        return tuple(self._sightings[x] for x in (*heard, *written) if x in self._sightings)


def _split_results(history: History) -> tuple[list[str], list[str]]:
    """The ids of the calls whose results the model had before its current turn, and of the rest."""
    heard: list[str] = []
    unheard: list[str] = []
    for item in history.items:
        match item:
            case ev.ToolFinished():
                unheard.append(item.call_id)
            case ev.MessageFinished(new_session=True):
                heard, unheard = [], []
            case ev.MessageFinished() if not any(call.with_previous for call in item.calls):
                heard += unheard
                unheard = []
    return heard, unheard
