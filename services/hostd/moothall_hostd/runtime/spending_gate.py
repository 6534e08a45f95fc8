"""Holds a request to the model back until its author may spend."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.room import budgets
from moothall_hostd.room.threads import compaction
from moothall_hostd.room.threads.run_context import RunContext

_REPLY_TOKENS = 32_000
"""What a reply is taken to cost until it has been counted."""


class SpendingGate:
    """Every run's requests pass it, so it knows of those that are sent and not yet counted."""

    def __init__(self, room: LiveRoom) -> None:
        self._room = room
        self._in_flight: dict[str, budgets.InFlight] = {}
        """By run id."""
        self._waiting: set[asyncio.Event] = set()

    @asynccontextmanager
    async def request(self, context: RunContext) -> AsyncIterator[None]:
        """For as long as one request lasts. Raises `Restricted` if a cap refuses it."""
        run = context.run
        while not self._may_send(context):
            await self._next_change()
        tokens = compaction.tokens_used(run.history) + _REPLY_TOKENS
        self._in_flight[run.id] = budgets.InFlight(run.author, tokens)
        try:
            yield
        finally:
            del self._in_flight[run.id]
            for changed in self._waiting:
                changed.set()

    def _may_send(self, context: RunContext) -> bool:
        state, author = context.state, context.run.author
        budgets.check(state, author)
        self._room.commit(budgets.ask_if_reached(state, author, self._room.clock.now()))
        if author in budgets.paused(state):
            budgets.give_way(state, context.run)
            return False
        return budgets.has_room(state, author, self._in_flight.values())

    async def _next_change(self) -> None:
        """Wait for an event in the room, or for a request to end."""
        changed = asyncio.Event()
        self._waiting.add(changed)
        try:
            with self._room.listening(lambda _events: changed.set()):
                await changed.wait()
        finally:
            self._waiting.remove(changed)
