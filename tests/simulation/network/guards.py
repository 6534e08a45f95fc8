"""The product's guards, each with a way to take it out, to show that the seeds would notice."""

import asyncio
import sqlite3
from contextlib import contextmanager, suppress
from unittest.mock import patch

from moothall.client.connection import SealedConnection
from moothall.client.cursor import Cursor
from moothall.sealed.batches import BatchOpener, BatchSealer
from moothall.transport.heartbeat import HeartbeatTimer
from moothall.v1 import events_pb2 as ev
from moothall.v1.sealed_pb2 import SealedBatch
from moothall_hostd.api.relay.broadcast import Broadcast
from moothall_hostd.api.relay.guest_sessions import GuestSessions
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.policy import decide
from moothall_hostd.policy.shell.judge import Decision, Judgement
from moothall_hostd.room.cards import approvals
from moothall_hostd.room.state.run import RunState
from moothall_hostd.runtime.tool_calls import ToolCalls
from moothall_hostd.storage.file_guard import FileGuard
from moothall_hostd.storage.log import Log
from simulation.network.seeds import play


def _around(owner, name, changed):
    """`changed` is given the real function, and then its arguments."""
    real = getattr(owner, name)
    return patch.object(owner, name, lambda *given, **named: changed(real, *given, **named))


def _forgetful(real, cursor, events):
    """It resumes where it should, and does not skip what it saw beyond that."""
    for event in events:
        cursor._beyond.discard(event.seq)
        yield from real(cursor, [event])


def _confirming_all(real, cursor, events):
    yield from real(cursor, events)
    cursor.confirm()


def _untrimmed(real, cursor, delta):
    delta.so_far = False
    return real(cursor, delta)


def _any_counter(real, opener, frame):
    opener.counter = SealedBatch.FromString(frame).counter - 1
    return real(opener, frame)


def _any_place(real, connection, message, size):
    if connection._batches and message.HasField("after_batch"):
        message.after_batch = connection._batches.counter
    real(connection, message, size)


def _one_key(real, sealer):
    if not sealer.epoch.key:
        real(sealer)


def _still_following(real, sessions, *_):
    sessions._broadcast.rekey()


def _never_silent(real, heartbeat, beat):
    return real(heartbeat, lambda: (heartbeat.heard(), beat()))


def _unsynced(real, log, *given):
    """An append becomes durable half a second after it is told."""

    class Late:
        def __getattr__(self, name):
            return getattr(db, name)

        def __enter__(self):
            pass

        def __exit__(self, *_):
            pass

    db, log._db = log._db, Late()
    try:
        real(log, *given)
    finally:
        log._db = db
    asyncio.get_running_loop().call_later(0.5, _commit_if_open, db)


@contextmanager
def _not_durable():
    """The log's file guard goes too, since it takes a late write for another program's."""
    trusting = dict.fromkeys(("is_untouched", "committed"), lambda *_: True)
    with _around(Log, "append", _unsynced), patch.multiple(FileGuard, **trusting):
        yield


def _commit_if_open(db):
    with suppress(sqlite3.ProgrammingError):
        db.commit()


def _unasked(real, *_):
    return Judgement(Decision.ALLOW, "")


async def _whatever_the_answer(real, calls, planned, reason):
    """The card is shown, and its grant is taken without a wait."""
    room, context, extras = planned.room, planned.context, ev.ApprovalRequested()
    room.commit(approvals.ask(context, planned.call, planned.plan.action, extras, room.clock.now()))
    context.run.state = RunState.APPROVED


GUARDS = {
    "retry-ids": lambda: patch.object(Log, "caused_by", lambda *_: []),
    "cursor": lambda: _around(Cursor, "admit", _forgetful),
    "confirmed-cursor": lambda: _around(Cursor, "admit", _confirming_all),
    "draft-trimming": lambda: _around(Cursor, "_advance", _untrimmed),
    "batch-counter": lambda: _around(BatchOpener, "open", _any_counter),
    "counter-in-heartbeats": lambda: _around(SealedConnection, "_receive", _any_place),
    "silence-limit": lambda: _around(HeartbeatTimer, "run", _never_silent),
    "live-whisper-filter": lambda: patch(f"{Broadcast.__module__}.may_see", lambda *_: True),
    "history-filter": lambda: patch(f"{LiveRoom.__module__}.may_see", lambda *_: True),
    "rekeying": lambda: _around(BatchSealer, "rekey", _one_key),
    "disconnect-on-kick": lambda: _around(GuestSessions, "disconnect", _still_following),
    "asking": lambda: _around(decide, "decide", _unasked),
    "approval-wait": lambda: _around(ToolCalls, "_get_approval", _whatever_the_answer),
    "durable-log": _not_durable,
    "interrupt-on-restart": lambda: patch.object(LiveRoom, "_interrupt", lambda _: None),
}


def first_to_miss(guard, seeds):
    """The first seed that fails without the guard, and the promise that it breaks."""
    with GUARDS[guard]():
        for seed in seeds:
            if broken := play(seed)[1]:
                return seed, broken.promise
    return None, None
