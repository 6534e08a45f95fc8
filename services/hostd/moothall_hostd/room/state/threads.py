"""The room's threads, and who may run commands in them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from moothall.errors import NotFound
from moothall.v1 import events_pb2 as ev
from moothall.v1.thread_pb2 import (
    LeaveGiven,
    LeaveRevoked,
    ThreadClosed,
    ThreadCopied,
    ThreadStarted,
    ThreadUpdated,
)
from moothall_hostd.room.state.history import FilesChanged
from moothall_hostd.room.state.thread import Thread
from moothall_hostd.room.types import HOST, MAIN, PARTICIPANT


@dataclass
class Threads:
    """The open threads by id, the main thread first and then the oldest."""

    _open: dict[str, Thread] = field(default_factory=lambda: {MAIN: Thread()})
    last_turn: dict[str, int] = field(default_factory=dict)
    """For each member, the seq at which their latest run in a copy started."""

    def __iter__(self) -> Iterator[Thread]:
        return iter(self._open.values())

    def __getitem__(self, thread_id: str) -> Thread:
        if thread_id not in self._open:
            raise NotFound(
                f"No thread {thread_id[:40]!r} is open. /threads lists them.", reason="no_thread"
            )
        return self._open[thread_id]

    def get(self, thread_id: str) -> Thread | None:
        return self._open.get(thread_id)

    def in_copies(self) -> list[Thread]:
        """All but the main thread."""
        return [thread for thread in self if thread.id]

    def apply(self, body: object) -> None:
        """An event that names no run."""
        match body:
            case ThreadStarted():
                self._open[body.thread_id] = Thread(body.thread_id, body.owner, body.context_id)
            case ThreadCopied():
                self._open[body.thread_id].has_copy = True
            case ThreadUpdated() if body.paths:
                more = body.file_count - len(body.paths)
                names = [*body.paths, *([f"and {more:,} more"] if more else [])]
                self._open[body.thread_id].unread.append(FilesChanged("updated", "\n".join(names)))
            case ThreadClosed():
                del self._open[body.thread_id]
            case ev.MemberLeft():
                self.last_turn.pop(body.member_id, None)
            case ev.ModelChanged():
                for thread in self:
                    thread.history.measured = None


@dataclass
class Leaves:
    """The host's leave to run commands in threads, as it stands for each member."""

    everywhere: set[str] = field(default_factory=set)
    in_threads: set[tuple[str, str]] = field(default_factory=set)
    """Pairs of a member and a thread."""
    revoked: set[str] = field(default_factory=set)
    """`--threads open` does not give these theirs back, in this seat or a later one."""

    def apply(self, body: object) -> None:
        match body:
            case LeaveGiven(thread_id=""):
                self.everywhere.add(body.member_id)
            case LeaveGiven():
                self.in_threads.add((body.member_id, body.thread_id))
            case LeaveRevoked():
                self._end(body.member_id)
                self.revoked.add(body.member_id)
                # The host's own stood in for theirs, wherever they had prompted.
                self._end(HOST)
            case ev.RoleChanged() if body.role != PARTICIPANT:
                self._end(body.member_id)
            case ev.MemberLeft():
                self._end(body.member_id)
            case ThreadClosed():
                self.in_threads = {each for each in self.in_threads if each[1] != body.thread_id}

    def _end(self, member_id: str) -> None:
        self.everywhere.discard(member_id)
        self.in_threads = {each for each in self.in_threads if each[0] != member_id}
