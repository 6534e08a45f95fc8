"""Plays one seed: a storm of moves and faults, then calm until nothing more can happen."""

import asyncio
import gc
import os
import random
import sqlite3
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import structlog

from moothall.sealed.batches import BatchOpener
from moothall.transport.pipe import HEARTBEAT_SECONDS
from moothall.v1.events_pb2 import Event
from simulation.network.laptop import MOMENTS, Laptop
from simulation.network.people import Host, Visit
from simulation.network.relays import Relays, open_trunk
from simulation.network.story import Story
from simulation.network.timeline import HERE, AtOnce, Machine, Timeline, VirtualClock
from simulation.network.verdict import Broken, Verdict, require
from simulation.network.wire import Wire

GUESTS = ("ada", "bo", "cy")
STEPS = 22
LOOK_SECONDS = 6
QUIET_SECONDS = 125
"""Enough for every dead line to be noticed and made again, and for a knock to lapse."""
LAST_SECOND = 2000
# The log syncs at each commit, and no seed needs a real disk for that.
_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class World:
    def __init__(self, seed):
        self.seed = seed
        self.story = Story()
        self.wire = Wire(random.Random(seed), self.story)
        self._chance, self._clock = self.wire.chance, VirtualClock()
        self._keys = {name: self._chance.randbytes(32) for name in GUESTS}
        self._visits = {}

    def play(self):
        """Raises `Broken` if a promise does not hold."""
        with (
            tempfile.TemporaryDirectory(dir=_MEMORY) as root,
            _nothing_left_to_chance(self.seed),
            ExitStack() as self._seams,
            asyncio.Runner(loop_factory=Timeline) as runner,
        ):
            runner.get_loop().set_exception_handler(self._on_escape)
            runner.run(self._play(Path(root)))
        require(not self.story.errors, "no crash", "\n".join(self.story.errors))

    async def _play(self, root):
        self._relays = Relays(self.wire, self._clock)
        laptop = self.laptop = Laptop(root, self.wire, self._clock)
        host = self.host = Host(laptop, self.wire)
        self._director = Machine("director")
        self._replace_the_edges()
        self._director.start(laptop.run(self._watch))
        try:
            async with asyncio.timeout(LAST_SECOND):
                await self._storm()
                await self._calm()
                self.story.counts += await self._last_words()
        except TimeoutError:
            raise Broken("the room settles", f"not in {LAST_SECOND} s") from None
        finally:
            nodes = [node.machine for node in self._relays.nodes.values()]
            for machine in (self._director, laptop.machine, host, *nodes, *self.story.visits):
                machine.kill()

    async def _calm(self):
        """No new faults. A broken promise counts once the room has had time to mend it."""
        self.story.trace("the calm begins")
        self.wire.fault_rate, self.laptop.doom = 0, None
        loop = asyncio.get_running_loop()
        calm_from = loop.time()
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            quiet = loop.time() - max(self.host.heard_at, calm_from)
            is_last = quiet > QUIET_SECONDS
            if is_last or (quiet > HEARTBEAT_SECONDS and not self.wire.has_dead_line()):
                with suppress(() if is_last else Broken):
                    self._verdict().check()
                    return

    async def _last_words(self):
        """The room still works. This comes after a verdict, since news would mend a silent gap."""
        present = [x for x in (self.host, *self.story.visits) if x.is_open]
        speaking = [each.start(each.speak_until_heard()) for each in present]
        _, unheard = await asyncio.wait(speaking, timeout=QUIET_SECONDS)
        require(not unheard, "the room works again", f"{len(unheard)} cannot be heard")
        for _ in range(QUIET_SECONDS):
            await asyncio.sleep(1)
            with suppress(Broken):
                return self._verdict().check()
        return self._verdict().check()

    def _verdict(self):
        with closing(sqlite3.connect(self.laptop.folder.log)) as db:
            rows = db.execute("SELECT body, cause FROM records ORDER BY seq").fetchall()
        log, causes = [Event.FromString(body) for body, _ in rows], [cause for _, cause in rows]
        files = {file.name: file.read_text() for file in self.laptop.workspace.iterdir()}
        return Verdict(self.story, self.host, self.wire, log, causes, files)

    async def _watch(self):
        try:
            await self.host.watch()
        except Exception as error:
            if getattr(error, "reason", "") != "stopping":
                raise

    async def _storm(self):
        weights = {
            self._arrive: 6,
            self._prompt: 8,
            self._chat: 5,
            self._whisper: 7,
            self._abort: 0.5,
            self._leave: 0.7,
            self._quit: 0.7,
            self._kick: 1.5,
            self._restart_node: self._chance.choice((0, 1, 2)),
            self._restart_hostd: self._chance.choice((0, 3, 6)),
        }
        while not self.host.links:
            await asyncio.sleep(0.1)
        self._arrive()
        self._arrive()
        for step in self._chance.choices(list(weights), list(weights.values()), k=STEPS):
            await asyncio.sleep(self._chance.choice((0, 0.01, 0.3, 1, 1, 3)))
            step()

    def _arrive(self):
        away = [x for x in GUESTS if x not in self._visits or not self._visits[x].is_open]
        if away:
            name, links = self._chance.choice(away), self.host.links
            link = links[0 if self._chance.random() < 0.15 else -1]
            self._visits[name] = Visit(name, self._keys[name], link, self.wire, self._clock)

    def _someone(self, *others):
        seated = [each for each in self._visits.values() if each.is_open and each.member_id]
        return self._chance.choice([*seated, *others] or [None])

    def _prompt(self):
        # In auto mode the host's own commands need no card, and here every tool must have one.
        if who := self._someone(*[self.host] * (self.laptop.mode == "ask")):
            who.do("prompt.submit", text=who.words())

    def _chat(self):
        who = self._someone(self.host)
        who.do("chat.post", text=who.words())

    def _whisper(self):
        who = self._someone(self.host)
        to = self._chance.choice(["host", *self.host.members])
        who.do("chat.post", text=who.words(), to=to)
        # Chance alone seldom loses just the whisper, with a batch close behind it.
        if self.wire.fault_rate and self._chance.random() < 0.3:
            for visit in self._visits.values():
                if visit.member_id == to:
                    visit.miss_a_frame()
            who.do("chat.post", text=who.words())

    def _abort(self):
        self._someone(self.host).do("run.abort")

    def _leave(self):
        if who := self._someone():
            who.do("member.leave")

    def _quit(self):
        if who := self._someone():
            self.story.count("a guest's client was killed", who.name)
            self.wire.unplug(who, silently=self._chance.random() < 0.5)
            who.kill()

    def _kick(self):
        if self.host.members:
            member_id = self._chance.choice(self.host.members)
            self.host.do("member.kick", member_id=member_id, ban=self._chance.random() < 0.15)

    def _restart_node(self):
        self._director.start(self._relays.restart())

    def _restart_hostd(self):
        [self.laptop.doom] = self._chance.choices(list(MOMENTS), list(MOMENTS.values()))
        self.laptop.moment("at any time")

    def _replace_the_edges(self):
        """Sockets, threads and child processes. All between them is the product's own."""
        for name, stand_in in {
            "moothall.transport.dial.open_stream": self._relays.open_stream,
            "moothall_relay.trunk.GrpcPipe": open_trunk,
            "moothall_hostd.listeners.serve_grpc": self.laptop.serve_grpc,
            "moothall_hostd.tools.shell.bash.bash": self.laptop.agent.bash,
            "moothall_hostd.runtime.undo_recorder.ThreadPoolExecutor": AtOnce,
            "moothall.client.connection.BatchOpener": _KeyKeeper,
        }.items():
            self._seams.enter_context(patch(name, stand_in))
        self._seams.callback(structlog.configure, **structlog.get_config())
        structlog.configure(processors=[structlog.processors.format_exc_info, self._on_log])

    def _on_log(self, logger, level, entry):
        if level in ("error", "exception") and HERE.get().alive:
            self.story.errors.append(f"{entry['event']}: {entry.get('exception') or entry}")
        raise structlog.DropEvent

    def _on_escape(self, loop, context):
        self.story.errors.append(f"{context['message']}: {context.get('exception')!r}")


class _KeyKeeper(BatchOpener):
    """A guest who keeps every key, in the hope of reading on after a kick."""

    def __init__(self, signing_key, epoch):
        super().__init__(signing_key, epoch)
        HERE.get().epochs.append(epoch)


@contextmanager
def _nothing_left_to_chance(seed):
    """The jitter of retries, the collector's timing, and the environment with its git."""
    state = random.getstate()
    random.seed(seed)
    # A collector that is mostly off never gets round to the worlds of earlier seeds.
    if seed % 25 == 0:
        gc.collect()
    gc.disable()
    try:
        with patch.dict(os.environ, {"PATH": ""}, clear=True):
            yield
            # A task's unread error is reported when it is collected.
            gc.collect(0)
    finally:
        gc.enable()
        random.setstate(state)
