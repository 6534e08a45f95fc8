"""What all who make the load share: the record, a seed, and when each was last served."""

import asyncio
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.soak.record import Record
from moothall.errors import MoothallError

_EXPLAINED = {
    *("unreachable", "hung_up", "host_left", "no_room", "node_unreachable", "redis_away"),
    *("offline", "no_relay", "queue_full"),
}


class Crowd:
    def __init__(self, seed: int) -> None:
        self.record = Record()
        self.is_busy = True
        self._seed = seed
        self._served: dict[str, float] = {}

    def dice(self, name: str) -> random.Random:
        """Each has its own, so that its choices do not depend on the others' timing."""
        return random.Random(f"{self._seed} {name}")

    def expect(self, *names: str) -> None:
        self._served |= dict.fromkeys(names, 0)

    def served(self, name: str) -> None:
        self._served[name] = time.monotonic()

    async def missing_after(self, patience: float) -> list[str]:
        """Wait for everyone to be served once more, and name those who were not in time."""
        began = time.monotonic()
        while True:
            missing = [name for name, at in self._served.items() if at < began]
            if not missing or time.monotonic() > began + patience:
                return missing
            await asyncio.sleep(0.05)

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """A block that an error ends, and nothing more. The record keeps the error."""
        try:
            yield
        except MoothallError as error:
            self.note(name, error.reason or error.type, str(error))

    def note(self, name: str, reason: str, message: str) -> None:
        if reason in _EXPLAINED:
            self.record.errors[reason] += 1
        else:
            self.record.surprises.append(f"{name}: {reason}: {message}")
