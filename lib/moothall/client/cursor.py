"""A reader's place in a room's events, kept across reconnections."""

from collections.abc import Iterable, Iterator

from moothall.v1.events_pb2 import Event, TextDelta


def is_live_in_other_thread(event: Event) -> bool:
    """Readers get these only if they ask, so that one who joins all deltas gets one reply."""
    return bool(event.thread_id) and not event.seq


class Cursor:
    """Lets each stored event, and each character of a streaming reply, through once.

    A relay can hold back a private event while it passes later batches, and that shows only at
    the next Noise message. So a reader resumes from the last point that was *confirmed*, and
    skips what it has seen beyond that.
    """

    def __init__(self, after_seq: int, all_threads: bool = False) -> None:
        self.confirmed = after_seq
        self._all_threads = all_threads
        self._beyond: set[int] = set()
        self._replies: dict[str, tuple[int, int]] = {}
        """For each thread, its latest draft and how many characters of that have gone through."""

    def confirm(self, seq: int | None = None) -> None:
        """Nothing is missing up to `seq`, or up to the last event seen."""
        self.confirmed = max(self._beyond, default=self.confirmed) if seq is None else seq
        self._beyond = {each for each in self._beyond if each > self.confirmed}

    def admit(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if not event.seq:
                is_wanted = self._all_threads or not is_live_in_other_thread(event)
                if is_wanted and (not event.HasField("text_delta") or self._advance(event)):
                    yield event
            elif event.seq > self.confirmed and event.seq not in self._beyond:
                self._beyond.add(event.seq)
                if self._replies and (rest := self._rest_of_reply(event)):
                    yield rest
                if event.HasField("thread_closed"):
                    self._replies.pop(event.thread_id, None)
                yield event

    def _rest_of_reply(self, event: Event) -> Event | None:
        """If the event stores a reply that was being streamed: what was not streamed of it."""
        message, (draft, _) = event.message_finished, self._replies.get(event.thread_id, (0, 0))
        if not draft or message.draft != draft:
            return None
        delta = TextDelta(text=message.text, draft=draft, so_far=True, run_id=message.run_id)
        rest = Event(text_delta=delta, thread_id=event.thread_id)
        return rest if self._advance(rest) else None

    def _advance(self, event: Event) -> bool:
        """Trim the event's delta to what is new, and say whether any is."""
        delta, (draft, written) = event.text_delta, self._replies.get(event.thread_id, (0, 0))
        written = written if delta.draft == draft else 0
        if delta.so_far and written:
            delta.text, delta.so_far = delta.text[written:], False
        self._replies[event.thread_id] = delta.draft, written + len(delta.text)
        return bool(delta.text)
