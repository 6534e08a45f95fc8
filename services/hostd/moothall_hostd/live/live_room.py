"""The room while hostd runs: its rules joined to the log, the clock and those who listen."""

import asyncio
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from copy import copy
from itertools import islice
from typing import NoReturn

from moothall.clock import Clock, Timer
from moothall.errors import Conflict, Internal, Invalid, MoothallError
from moothall.v1 import events_pb2 as ev
from moothall.v1.log_pb2 import RecordBodies
from moothall.v1.room_pb2 import ListHistoryResponse
from moothall_hostd.live.reply_stream import ReplyStream
from moothall_hostd.redaction.events import redacted
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.room import fold, policy_settings, status
from moothall_hostd.room.cards import expiry
from moothall_hostd.room.cards.kinds import may_see
from moothall_hostd.room.members import teammates
from moothall_hostd.room.outside import briefings, questions
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.threads import runs
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.room.types import AGENT, HOST, MAIN, RoomOptions, body_of, timestamp
from moothall_hostd.storage.log import Log
from moothall_hostd.storage.reply_file import ReplyFile, unfinished_replies

Listener = Callable[[Sequence[ev.Event]], None]

_PAGE_BYTES = 256 << 10
_PAGE_EVENTS = 2500


class LiveRoom:
    """A running room. Nothing here awaits between a rule and its effects, so each is atomic."""

    def __init__(self, options: RoomOptions, log: Log, clock: Clock, redactor: Redactor) -> None:
        self.state = RoomState(options)
        for event in log.after(0):
            fold.apply(self.state, event)
        self.identity = log.identity
        self.clock = clock
        self.redactor = redactor
        self.here: Counter[str] = Counter()
        """How many clients each member has following the room."""
        self._replies: dict[str, ReplyStream] = {}
        """By run id."""
        self._log = log
        self._listeners: list[Listener] = []
        self._lapse_timer: Timer | None = None
        self.ended: MoothallError | None = None
        """Why the room takes no more commands."""
        self._failed = asyncio.Event()

    def open(self, opened: ev.RoomOpened) -> None:
        self._recover_replies()
        self._interrupt()
        self.commit(
            [
                ev.Event(room_opened=opened),
                *policy_settings.at_start(self.state),
                *runs.drop_unreviewed(self.state),
            ]
        )
        self.commit(teammates.at_start(self.state))

    def stop(self, *, close: bool) -> MoothallError:
        """Take no more commands, and say why. Unless the room closes, hostd is expected back."""
        if self.ended is None:
            self._interrupt()
            if close:
                self.commit([ev.Event(actor=HOST, room_closed=ev.RoomClosed())])
                self.ended = Conflict("The host has closed the room.", reason="closed")
            else:
                self.ended = Conflict("The room has stopped, and may be back.", reason="stopping")
        if self._lapse_timer:
            self._lapse_timer.cancel()
        return self.ended

    def fail(self, cause: Exception) -> None:
        """A room that cannot keep its records must not go on."""
        if isinstance(cause, MoothallError):
            self.ended = self.ended or cause
        self.ended = self.ended or Internal(
            f"The room's records cannot be written ({cause}), so the room has stopped. "
            "The host can free space and resume it.",
            reason="log_failed",
        )
        for reply in self._replies.values():
            reply.close_file()
        self._failed.set()

    async def until_failure(self) -> NoReturn:
        await self._failed.wait()
        assert self.ended
        raise self.ended

    def commit(self, events: list[ev.Event], cause: bytes | None = None) -> list[ev.Event]:
        """Make the events safe to show, then durable, then true, then known."""
        if self.ended:
            raise self.ended
        if not events:
            return events
        for reply in self._replies.values():
            reply.flush()
        self._keep_cut_replies(events)
        now = self.clock.now()
        status.stamp(self.state, events)
        for event in events:
            event.at.CopyFrom(timestamp(now))
            if self.redactor.redact(event.rule_added.text) != event.rule_added.text:
                raise Invalid("A rule holds a secret, and rules are logged. End it earlier with *.")
        stored = [self.redacted(event) for event in events]
        try:
            self._log.append(stored, cause)
        except sqlite3.Error as error:
            self.fail(error)
            assert self.ended
            raise self.ended from None
        for whole, event in zip(events, stored, strict=True):
            whole.seq = event.seq
            # The host approves a card whole. That copy is in memory alone.
            fold.apply(self.state, whole if event.HasField("approval_requested") else event)
            self._end_reply(event)
        self._watch_for_lapses(now)
        self.tell(stored)
        return stored

    def redacted(self, event: ev.Event) -> ev.Event:
        run = self.state.run_of(event)
        return redacted(event, self.redactor, tainted=bool(run and run.tainted))

    def reply_of(self, context: RunContext) -> ReplyStream:
        if context.run.id not in self._replies:
            file = ReplyFile(self._log.path, context.thread.id)
            self._replies[context.run.id] = ReplyStream(context, self.redactor, self.tell, file)
        return self._replies[context.run.id]

    def replies_so_far(self) -> list[ev.Event]:
        """For someone who arrives while the model writes."""
        return [delta for reply in self._replies.values() for delta in reply.so_far()]

    def running(self, thread_id: str = MAIN) -> RunContext | None:
        """The run that is under way in the thread."""
        thread = self.state.threads.get(thread_id)
        return RunContext(self.state, thread, thread.run) if thread and thread.run else None

    def once(self, cause: bytes | None, rule: Callable[[], list[ev.Event]]) -> list[ev.Event]:
        """Commit what the rule gives, or return what it gave when this call was first made."""
        # Timers stand still while a laptop sleeps, and a card must not outlive its time.
        self.lapse()
        earlier = self._log.caused_by(cause) if cause else []
        return earlier or self.commit(rule(), cause)

    def tell(self, events: Sequence[ev.Event]) -> None:
        for listener in list(self._listeners):
            listener(events)

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def next_event(self, wanted: Callable[[ev.Event], bool]) -> ev.Event:
        found: asyncio.Future[ev.Event] = asyncio.get_running_loop().create_future()

        def look(events: Sequence[ev.Event]) -> None:
            if not found.done() and (event := next(filter(wanted, events), None)):
                found.set_result(event)

        with self.listening(look):
            return await found

    @contextmanager
    def attending(self, member_id: str) -> Iterator[None]:
        """For as long as a client of this member's follows the room."""

        def count(change: int) -> None:
            was_here = member_id in self.here
            self.here += Counter({member_id: change})
            if was_here != (member_id in self.here) and not self.ended:
                presence = ev.PresenceChanged(member_id=member_id, here=not was_here)
                self.tell([ev.Event(presence_changed=presence)])

        count(+1)
        try:
            yield
        finally:
            count(-1)

    def page(self, member: ev.MemberJoined, after_seq: int) -> ListHistoryResponse:
        bodies, total = list[bytes](), 0
        with closing(self._log.bodies_after(after_seq)) as later:
            for body in islice(later, _PAGE_EVENTS):
                total += len(body)
                if bodies and total > _PAGE_BYTES:
                    break
                bodies.append(body)
        page = ListHistoryResponse.FromString(RecordBodies(events=bodies).SerializeToString())
        page.last_seq = after_seq + len(bodies)
        page.more = page.last_seq < self._log.head.seq
        if member.role == HOST and self.state.cards:
            shown = [self.as_shown_to(member, e) for e in page.events if may_see(member, e)]
        elif any(event.only_for for event in page.events):
            shown = [event for event in page.events if may_see(member, event)]
        else:
            return page
        return ListHistoryResponse(events=shown, last_seq=page.last_seq, more=page.more)

    def stored(self, seq: int) -> ev.Event:
        with closing(self._log.bodies_after(seq - 1)) as later:
            return ev.Event.FromString(next(later))

    def as_shown_to(self, member: ev.MemberJoined, event: ev.Event) -> ev.Event:
        """The host's copy of the open card has its secrets in it."""
        if not event.HasField("approval_requested") or member.role != HOST:
            return event
        if card := self.state.cards.get(ev.ApprovalRequested, event.approval_requested.approval_id):
            event = copy(event)
            event.approval_requested.CopyFrom(card.body)
        return event

    def _keep_cut_replies(self, events: list[ev.Event]) -> None:
        """If these events end a run in the middle of a reply, first store what was said."""
        for run_id, thread_id in ((x.run_finished.run_id, x.thread_id) for x in events):
            if (reply := self._replies.get(run_id)) and (text := reply.told()).strip():
                cut = ev.MessageFinished(
                    run_id=run_id, text=text, draft=reply.id, cut_short=ev.CUT_RUN_ENDED
                )
                self.commit([ev.Event(actor=AGENT, thread_id=thread_id, message_finished=cut)])

    def _recover_replies(self) -> None:
        """Take up each reply that a crash cut, unless the log shows that it had already ended."""
        for left in unfinished_replies(self._log.path):
            if context := self.running(left.thread_id):
                reply = self.reply_of(context)
                if not any(map(left.is_ended_by, self._log.after(left.id))):
                    reply.restore(left.id, left.text)

    def _end_reply(self, event: ev.Event) -> None:
        body = body_of(event)
        ends = isinstance(body, ev.MessageFinished | ev.RunRetrying | ev.RunFinished)
        if ends and (reply := self._replies.get(body.run_id)):
            reply.discard()
        self._replies.pop(event.run_finished.run_id, None)

    def _interrupt(self) -> None:
        for run in [thread.run for thread in self.state.threads if thread.run]:
            self.commit(runs.finish(self.state, run, ev.RUN_OUTCOME_INTERRUPTED, by=""))
        self.commit([*briefings.interrupt(self.state), *questions.interrupt(self.state)])

    def _watch_for_lapses(self, now: float) -> None:
        if self._lapse_timer:
            self._lapse_timer.cancel()
        if (due := expiry.next_lapse(self.state)) is not None:
            self._lapse_timer = self.clock.call_later(max(due - now, 0), self._on_timer)

    def _on_timer(self) -> None:
        # A failure to write is reported by `until_failure`.
        with suppress(MoothallError):
            self.lapse()
            self._watch_for_lapses(self.clock.now())

    def lapse(self) -> None:
        while self.commit(expiry.lapse(self.state, self.clock.now())):
            pass
