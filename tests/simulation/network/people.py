"""The host and the guests. They act on what their own clients have shown them."""

import asyncio
from copy import copy
from dataclasses import replace

from moothall.client import join
from moothall.client.room import ROOM
from moothall.errors import MoothallError
from moothall.transport.envelope import event_name, from_json
from moothall.v1.room_pb2 import WatchRoomRequest
from simulation.network.story import Move
from simulation.network.timeline import Machine


class _Person(Machine):
    member_id = ""
    is_open = True

    def __init__(self, name, wire):
        super().__init__(name)
        self.events = []
        self._wire, self._chance, self._story = wire, wire.chance, wire.story

    def words(self):
        return f"words {len(self._story.moves)} of {self.name}"

    def do(self, op, **fields):
        """Make a call in the background. Now and then it is made twice, under one id."""
        move, chance = Move(self.member_id, op, fields), self._chance
        self._story.moves.append(move)
        retry_id = f"call-{len(self._story.moves)}"
        self.start(self._attempt(move, retry_id, 0))
        if chance.random() < 0.15:
            self.start(self._attempt(move, retry_id, chance.choice((0, 0.1, 5))))
        return move

    async def speak_until_heard(self):
        while self.is_open:
            move = self.do("chat.post", text=self.words())
            while not (move.answers or move.refusals):
                await asyncio.sleep(1)
            # A viewer may not chat, and to be told so is to be heard.
            if move.answers or "denied" in move.refusals:
                self._story.count("someone was heard after the storm", self.name)
                return

    async def _attempt(self, move, retry_id, delay):
        await asyncio.sleep(delay)
        self._story.trace(self.name, "calls", move.op, move.fields)
        operation = ROOM[move.op]
        try:
            answer = await self._call(
                operation, from_json(operation.request, move.fields), retry_id
            )
        except MoothallError as error:
            move.refusals.append(error.reason or error.type)
            self._story.count(f"a call failed: {error.reason or error.type}", self.name, move.op)
        else:
            move.answers.append(answer)
            again = " again" * (len(move.answers) > 1)
            self._story.count(f"{move.op} acknowledged{again}", self.name, move.fields)

    def _see(self, event):
        self.events.append(copy(event))
        self._story.trace(self.name, "sees", event.seq or "", event_name(event))


class Visit(_Person):
    """One run of a guest's client, from the knock until it is closed or put out."""

    def __init__(self, name, key, link, wire, clock):
        super().__init__(name, wire)
        self.key = key
        self.began = self.ended = clock.now()
        self.error = None
        self.epochs = []
        """Every key to the batches that the host has given it."""
        self._guest = None
        self._story.visits.append(self)
        self.start(self._stay(link, clock))

    async def _stay(self, link, clock):
        dawdles = self._chance.random() < 0.2
        try:
            async with join(link, self.name, key=self.key, clock=clock) as self._guest:
                self.member_id = self._guest.seat.member_id
                self._story.count("a guest got in", self.name, self.member_id)
                async for event in self._guest.events():
                    self._see(event)
                    if event.HasField("connection_lost"):
                        reason = event.connection_lost.error.reason
                        self._story.count(f"a guest lost the line: {reason}", self.name)
                    if event.HasField("approval_requested") and self._chance.random() < 0.1:
                        self._story.count("a guest tried to approve a tool", self.name)
                        card = event.approval_requested.approval_id
                        self.do("approval.decide", approval_id=card, choice="CHOICE_ONCE")
                    if dawdles:
                        await asyncio.sleep(self._chance.expovariate(10))
        except MoothallError as error:
            self.error, self.ended = error, clock.now()
            how = "was put out" if self.member_id else "did not get in"
            self._story.count(f"a guest {how}: {error.reason}", self.name)
        finally:
            self.is_open = False

    def miss_a_frame(self):
        for cable in self._wire.open_cables(self):
            cable.down.next_fault = self._chance.choice(("frame lost", "frame reordered"))

    def kill(self):
        self.is_open = False
        super().kill()

    async def _call(self, operation, request, retry_id):
        if self._wire.fault_rate and self._chance.random() < 0.1:
            for cable in self._wire.open_cables(self):
                self._story.count("a guest's reply was lost", cable.name)
                cable.go_silent(cable.down)
                asyncio.get_running_loop().call_later(1, cable.cut)
        return await self._guest.retriable(operation, request, retry_id)


class Host(_Person):
    member_id = "host"
    error = None

    def __init__(self, laptop, wire):
        super().__init__("hana", wire)
        self.links = []
        self.members = []
        self.heard_at = 0
        """When the log last grew."""
        self._laptop = laptop
        self._seq = 0

    async def watch(self):
        """For one life of hostd."""

        async def hear(response):
            for event in response.events:
                self._hear(event)

        request = WatchRoomRequest(after_seq=self._seq).SerializeToString()
        await self._laptop.checkpoint.stream("room.watch", request, self._laptop.origin, hear)

    def _hear(self, event):
        self._see(event)
        chance, body = self._chance, getattr(event, event.WhichOneof("body"))
        if event.seq:
            self._seq, self.heard_at = event.seq, asyncio.get_running_loop().time()
        match event.WhichOneof("body"):
            case "room_ready":
                self.links.append(body.link)
            case "member_joined" if body.member_id != self.member_id:
                self.members.append(body.member_id)
            case "member_left":
                self.members.remove(body.member_id)
            case "join_requested":
                role = chance.choice(["participant"] * 6 + ["viewer"])
                allow = chance.random() < 0.85
                self._ponder("join.decide", request_id=body.request_id, allow=allow, role=role)
            case "prompt_queued" if body.held:
                self._ponder("prompt.decide", run_id=body.run_id, allow=chance.random() < 0.8)
            case "approval_requested":
                choice = chance.choice(("CHOICE_ONCE", "CHOICE_ONCE", "CHOICE_REJECT"))
                subject = (body.command or body.path) if choice == "CHOICE_ONCE" else None
                self._ponder(
                    "approval.decide", subject, approval_id=body.approval_id, choice=choice
                )
                self._laptop.moment("with a card open")
        if event.actor not in ("", "agent", self.member_id):
            self._laptop.moment("after a commit")

    def _ponder(self, op, allows=None, **answer):
        """Answer a card in a while, or never."""

        def decide():
            if allows:
                self._story.allowed.add(allows)
            self.do(op, **answer)

        if self._chance.random() < 0.96:
            asyncio.get_running_loop().call_later(self._chance.expovariate(2), decide)

    async def _call(self, operation, request, retry_id):
        """As a script would that asks again, under the same id, until hostd answers."""
        laptop = self._laptop
        while True:
            await laptop.up.wait()
            origin = replace(laptop.origin, retry_id=retry_id)
            call = laptop.checkpoint.unary(operation.name, request.SerializeToString(), origin)
            await asyncio.wait([answered := laptop.machine.start(call)])
            if not answered.cancelled():
                error = answered.exception()
                if getattr(error, "reason", "") != "stopping":
                    return answered.result()
            await asyncio.sleep(1)
