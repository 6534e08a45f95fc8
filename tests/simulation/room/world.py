"""Plays a room from a seed: its people, its agent, time, restarts and forks."""

import os
import random
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from moothall.transport.envelope import event_name
from moothall.v1 import events_pb2 as ev
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.room import forking
from moothall_hostd.room.cards.kinds import may_see
from moothall_hostd.room.state.run import TRANSITIONS, RunState, table_key
from moothall_hostd.room.threads import runs
from moothall_hostd.room.types import HOST, PolicySettings, RoomOptions
from moothall_hostd.storage.log import Head
from simulation.room.agent import Agent
from simulation.room.moves import Move
from simulation.room.people import MODES, RULES, People
from simulation.room.witness import Witness
from support.clock import ManualClock
from support.rooms import body


class _Log:
    """Keeps bytes, as the real one does, without its wait for the disk."""

    path = Path(os.devnull, "log")
    """No reply can be kept beside it."""
    identity = None

    def __init__(self, rows=()):
        self.rows = list(rows)

    def append(self, events, cause):
        for event in events:
            event.seq = len(self.rows) + 1
            self.rows.append(event.SerializeToString())

    def after(self, seq):
        return map(ev.Event.FromString, self.rows[seq:])

    def bodies_after(self, seq):
        yield from self.rows[seq:]

    @property
    def head(self):
        return Head(len(self.rows), b"")


class _Transitions:
    """Fails if a rule makes an event that the table of a run's states does not allow."""

    def __init__(self):
        self._states = {}

    def see(self, event):
        said = body(event)
        if isinstance(said, ev.PromptQueued):
            self._states[said.run_id] = RunState.HELD if said.held else RunState.QUEUED
        elif any(type(said) in row for row in TRANSITIONS.values()):
            row = TRANSITIONS[self._states[said.run_id]]
            self._states[said.run_id] = row[table_key(said)]


class World:
    def __init__(self, seed, reached):
        self.story = []
        self.random, self.reached = random.Random(seed), reached
        self.witness, self._transitions = Witness(reached), _Transitions()
        self.clock, self._log, self._listening = ManualClock(), _Log(), ExitStack()
        self.numbers = count(1)
        self.everyone = [HOST]
        self.pairings = set()
        self.favours_threads = seed % 3 == 0
        """Leave takes a seat, a thread, a command, a yes and another command: rare by chance."""
        self.room = None

    def play(self, steps):
        people, agent = People(self), Agent(self)
        weights = {people.act: 55, agent.act: 130 if self.favours_threads else 52}
        weights |= {people.end_briefing: 2}
        weights |= {self._time_passes: 1, self.restart: 0.7, self._fork: 0.1}
        with self._listening:
            self.restart()
            for move in self.random.choices(list(weights), weights.values(), k=steps):
                move()
            self.restart()
            self.begin("the end")
            for run in list(self.state.open_runs()):
                self.room.commit(runs.abort(self.state, run.id, HOST))
        self.witness.check_all_ended()

    def begin(self, op, by="", /, **given):
        self.move = Move(op, by, given)

    def _hear(self, events):
        for event in events:
            self.story.append((event.seq, event_name(event), self.move))
            self.witness.see(event, self.move)
            self._transitions.see(event)
            if event.HasField("member_joined"):
                self.everyone.append(event.member_joined.member_id)
            if self.move.op == "device.pair":
                self.pairings.add(event.invite_created.invite_id)
        self.witness.threads.check_commit(self.move, self.state.network.allowed)
        for member_id, member in self.state.people.members.items():
            for event in events:
                entitled = self.witness.is_entitled(member_id, event.seq)
                assert may_see(member, event) == entitled, f"{member_id} and event {event.seq}"
                if not entitled:
                    self.reached[f"{event_name(event)} was kept from a {member.role}"] += 1

    def _time_passes(self):
        self.begin("time")
        self.clock.advance(self.random.choice((1, 60, 121, 301, 1801, 3601)))

    def restart(self):
        self.begin("restart", HOST)
        if self.room and self.random.random() < 0.3:
            self.room.stop(close=False)
        self._listening.close()
        options = RoomOptions(
            prompts=self.random.choice(("open", "open", "review")),
            admission=self.random.choice(("approve", "open")),
            sandbox=self.random.choice(("tainted", "always")),
            team=self.random.choice(("", "core", "core", "core")),
            threads=self.random.choice(("ask", "ask", "ask", "ask", "open", "off")),
            threads_at_once=self.random.choice((1, 2, 4)),
            flag_policy=self._policy(),
            file_policy=self._policy(),
        )
        self.witness.threads.options = options
        # A copy, since the room that crashed still has its timer.
        self._log = _Log(self._log.rows)
        room = LiveRoom(options, self._log, self.clock, Redactor())
        assert not self.room or room.state == self.state, "the log folds to another state"
        self.room, self.state, self._options = room, room.state, options
        self._listening.enter_context(room.listening(self._hear))
        room.open(ev.RoomOpened(host_name="hana"))

    def _policy(self):
        return PolicySettings(
            self.random.choice(("", *MODES)), self._few_rules(), self._few_rules()
        )

    def _fork(self):
        """Play goes on in the fork, whose events are numbered afresh."""
        self.begin("fork", HOST)
        kept = [each for event in self._log.after(0) if (each := forking.carried(event))]
        self.witness.follow_into_fork([event.seq for event in kept])
        self.pairings.clear()
        self._log = _Log()
        self._log.append(kept, None)
        self._listening.close()
        self.room = LiveRoom(self._options, self._log, self.clock, Redactor())
        self.state = self.room.state
        self._listening.enter_context(self.room.listening(self._hear))
        self.room.commit(forking.wind_down(self.state, ev.RoomForked(), {}))
        self.restart()

    def _few_rules(self):
        return [rule for rule in RULES if self.random.random() < 0.04]
