"""Asks the host when a running command connects to a name that is not allowed."""

import asyncio
from contextlib import suppress

from moothall.errors import Denied, MoothallError
from moothall.v1 import events_pb2 as ev
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.policy.destination import Destination
from moothall_hostd.room.cards import network
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.sandbox.network.gate import Gate
from moothall_hostd.sandbox.network.project_names import ProjectNames

_REASON = "The command is running, and waits to connect."


class AskingGate(Gate):
    """One command's gate. It puts one card at a time to the host, and each name only once."""

    def __init__(
        self,
        project: ProjectNames,
        room: LiveRoom,
        context: RunContext,
        call: ev.ToolCall,
        command: str,
    ) -> None:
        super().__init__(project)
        self._room, self._context, self._call, self._command = room, context, call, command
        self._allowed_once: set[Destination] = set()
        self._refusals: dict[Destination, str] = {}
        self._asking = asyncio.Lock()

    async def admit(self, destination: Destination, reason: str = "", warning: str = "") -> None:
        if await self._is_allowed(destination):
            return
        async with self._asking:
            while not await self._is_allowed(destination):
                await self._ask(destination, reason or _REASON, warning)

    async def until_revoked(self, destination: Destination) -> None:
        await self._room.next_event(lambda event: event.network_revoked.name == str(destination))

    async def _is_allowed(self, destination: Destination) -> bool:
        """Raises `Denied` if the host has refused it."""
        if destination in self._refusals:
            raise Denied(self._refusals[destination])
        name, thread_id = str(destination), self._context.thread.id
        return (
            destination in self._allowed_once
            or (thread_id, name) in self._room.state.network.allowed
            or name in await self._project.read()
        )

    async def _ask(self, destination: Destination, reason: str, warning: str) -> None:
        room = self._room
        extras = ev.ApprovalRequested(command=self._command, reason=reason)
        extras.warnings.extend([warning] if warning else [])

        def card() -> list[ev.Event]:
            return network.ask(self._context, self._call, destination, extras, room.clock.now())

        extras.masked = any(room.redacted(event) != event for event in card())
        (opened,) = room.commit(card())
        decided = await self._answer_to(opened.approval_requested.approval_id)
        if decided.answer == ev.ANSWER_REFUSED:
            self._refusals[destination] = f"The host refused. {decided.reason}".strip()
        elif decided.answer == ev.ANSWER_LAPSED:
            self._refusals[destination] = "The host did not answer in time."
        # A wider yes holds for this command even if it could not be stored, as on a full disk.
        elif decided.answer == ev.ANSWER_ALLOWED and not await self._is_allowed(destination):
            self._allowed_once.add(destination)

    async def _answer_to(self, card_id: str) -> ev.ApprovalDecided:
        room, self.is_waiting = self._room, True
        try:
            event = await room.next_event(lambda x: x.approval_decided.approval_id == card_id)
            return event.approval_decided
        finally:
            self.is_waiting = False
            # The command may have ended first. If the room has stopped, so has the card.
            with suppress(MoothallError):
                if card := room.state.cards.get(ev.ApprovalRequested, card_id):
                    room.commit([card.settle(ev.ANSWER_WITHDRAWN, by="")])
