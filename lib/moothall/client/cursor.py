"""A reader's place in a room's events, kept across reconnections."""

from collections.abc import Iterable, Iterator

from moothall.v1.events_pb2 import Event, TextDelta


class Cursor:
    """Lets each stored event, and each character of a streaming reply, through once.

    A relay can hold back a private event while it passes later batches, and that shows only at
    the next Noise message. So a reader resumes from the last point that was *confirmed*, and
    skips what it has seen beyond that.
    """

    def __init__(self, after_seq: int) -> None:
        self.confirmed = after_seq
        self._beyond: set[int] = set()
        self._draft = 0
        self._written = 0

    def confirm(self, seq: int | None = None) -> None:
        """Nothing is missing up to `seq`, or up to the last event seen."""
        self.confirmed = max(self._beyond, default=self.confirmed) if seq is None else seq
        self._beyond = {each for each in self._beyond if each > self.confirmed}

    def admit(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if event.HasField("text_delta"):
                if self._advance(event.text_delta):
                    yield event
            elif not event.seq:
                yield event
            elif event.seq > self.confirmed and event.seq not in self._beyond:
                self._beyond.add(event.seq)
                message = event.message_finished
                if self._draft and message.draft == self._draft:
                    rest = TextDelta(text=message.text, draft=self._draft, so_far=True)
                    if self._advance(rest):
                        yield Event(text_delta=rest)
                yield event

    def _advance(self, delta: TextDelta) -> bool:
        """Trim the delta to what is new, and say whether any is."""
        if delta.draft != self._draft:
            self._draft, self._written = delta.draft, 0
        if delta.so_far and self._written:
            delta.text, delta.so_far = delta.text[self._written :], False
        self._written += len(delta.text)
        return bool(delta.text)
