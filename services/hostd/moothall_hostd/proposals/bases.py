"""Keeps each thread's base in step with what the workspace has taken from it."""

from collections.abc import Sequence
from functools import partial

from moothall.v1 import events_pb2 as ev
from moothall_hostd.copies.copies import Copies
from moothall_hostd.proposals.edits import changes_of
from moothall_hostd.room.state.proposals import BaseMove
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import body_of
from moothall_hostd.workspace.git_objects import Change


class Bases:
    """What was applied stops counting as the thread's change, and counts again if it is undone."""

    def __init__(self, state: RoomState, copies: Copies) -> None:
        self._proposals, self._copies = state.proposals, copies

    def recover(self) -> None:
        """hostd may have stopped before a copy made its moves. To make them again does no harm."""
        for review in self._proposals.by_thread.values():
            for move in review.base_moves:
                self._make(move)

    def hear(self, events: Sequence[ev.Event]) -> None:
        for event in events:
            if move := self._proposals.base_move_of(body_of(event)):
                self._make(move)

    def _make(self, move: BaseMove) -> None:
        self._copies.of(move.opened.thread_id).move_base_later(partial(self._changes, move))

    def _changes(self, move: BaseMove) -> list[Change]:
        changes = changes_of(self._copies.store, move.opened, move.paths)
        return [change.reversed() for change in changes] if move.backwards else changes
