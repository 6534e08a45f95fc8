"""A relay, hostd, a model and clients in the test's own process, joined by real sockets."""

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from secrets import token_bytes

import pytest

from moothall.address import Address
from moothall.checkpoint.rate_limits import Rates
from moothall.client import attach, enter, join
from moothall.client.connection import SealedConnection
from moothall.clock import SYSTEM_CLOCK
from moothall.errors import MoothallError
from moothall.link import Link
from moothall.passes import Pass
from moothall.transport.dial import dial
from moothall.transport.envelope import event_name
from moothall.v1.sealed_pb2 import Call
from moothall_hostd.app import Daemon
from moothall_hostd.config import RoomConfig
from moothall_hostd.models.switch import ModelChoice
from moothall_hostd.room.types import PolicySettings, RoomOptions
from moothall_hostd.sandbox.choice import choose_sandbox
from moothall_hostd.sandbox.limits.settings import LimitSettings
from moothall_hostd.sandbox.network.dialer import Dialer
from moothall_hostd.storage.room_folder import RoomFolder
from moothall_hostd.workspace.paths import Workspace
from moothall_relay.server import RelaySettings, serve_relay
from support.models.scripted import serve_model

LOOPBACK = Address("127.0.0.1", 0)
PATIENCE = 60


def body(event):
    return getattr(event, event.WhichOneof("body"))


async def refusal(awaitable):
    """The error that it must end with."""
    with pytest.raises(MoothallError) as raised:
        await awaitable
    return raised.value


@asynccontextmanager
async def running(job):
    task = asyncio.create_task(job)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


class Relay:
    """A relay that can be stopped, and started again at the same address."""

    def __init__(self, clock=SYSTEM_CLOCK, **settings):
        self.audit = []
        self._http, self._clock, self._settings = LOOPBACK, clock, settings
        self._stack = AsyncExitStack()

    async def start(self, **changed):
        self._settings |= changed
        settings = RelaySettings(self._http, LOOPBACK, **self._settings)
        serving = serve_relay(
            settings, lambda line: self.audit.append(json.loads(line)), self._clock
        )
        listening = self.service = await self._stack.enter_async_context(serving)
        self._http, self.grpc = listening.http, str(listening.grpc)
        self.url = f"http://{self._http}"
        return self

    async def stop(self):
        await self._stack.aclose()


class Member:
    """A client whose events are all kept, for a test to wait on and look through."""

    def __init__(self, client):
        self.client = client
        self.call = client.call
        self.events = []
        self.error = None
        self._taken = set()
        self._news = asyncio.Event()
        self._over = False

    async def listen(self):
        try:
            async for event in self.client.events(all_threads=True):
                self.events.append(event)
                self._news.set()
        except MoothallError as error:
            self.error = error
        finally:
            self._over = True
            self._news.set()

    @property
    def id(self):
        return self.seen("room.joined")[0].member_id

    def seen(self, name):
        return [body(event) for event in self.events if event_name(event) == name]

    def stored(self):
        return [event for event in self.events if event.seq]

    def text(self):
        return "".join(delta.text for delta in self.seen("text.delta"))

    async def next(self, name, /, **fields):
        """The first such event that no earlier `next` has returned."""
        async with asyncio.timeout(PATIENCE):
            while True:
                for place, event in enumerate(self.events):
                    if place in self._taken or event_name(event) != name:
                        continue
                    if all(getattr(body(event), key) == value for key, value in fields.items()):
                        self._taken.add(place)
                        return body(event)
                assert not self._over, f"the events ended, with {self.error!r}, before {name}"
                self._news.clear()
                await self._news.wait()

    async def until(self, condition):
        async with asyncio.timeout(PATIENCE):
            while not condition():
                self._news.clear()
                await self._news.wait()

    async def skip_history(self):
        """After a restart: wait for the history, and keep `next` from returning any of it."""
        await self.until(lambda: len(self.seen("room.opened")) > 1)
        self._taken.update(range(len(self.events)))

    async def ended(self):
        await self.until(lambda: self._over)
        return self.error

    async def prompt(self, text="go on", **where):
        return (await self.call("prompt.submit", text=text, **where)).run_id

    async def run(self, text="go on", **where):
        return await self.next("run.finished", run_id=await self.prompt(text, **where))

    async def start_thread(self, text="go on"):
        return await self.call("thread.start", text=text)

    async def run_thread(self, text="go on"):
        """The id of a new thread, once its first run has ended."""
        started = await self.start_thread(text)
        await self.next("run.finished", run_id=started.run_id)
        return started.thread_id

    async def answer(self, choice="CHOICE_ONCE", **more):
        card = await self.next("approval.requested")
        await self.call("approval.decide", approval_id=card.approval_id, choice=choice, **more)
        return card


class OpenRoom:
    def __init__(self, stack, home, workspace, clock):
        self.stack, self.home, self.workspace, self.clock = stack, home, workspace, clock
        self.folder = RoomFolder.create(home)

    async def open(
        self,
        model=(),
        provider="openai",
        relay=None,
        rates=None,
        tls=None,
        relay_token="",
        mode="",
        allow=(),
        deny=(),
        protect=(),
        sandbox_with="auto",
        context_tokens=None,
        membership=None,
        limits=None,
        dialer=None,
        **options,
    ):
        self.model = await self.stack.enter_async_context(serve_model(model))
        if relay is None:
            self.relay = await Relay().start()
            self.stack.push_async_callback(self.relay.stop)
        choice = ModelChoice.of(f"{provider}:scripted", self.model.base_url(provider))
        options = {"gateway": "http://127.0.0.1:1"} | options
        self.config = RoomConfig(
            workspace=Workspace(self.workspace, self.home, protect),
            model=replace(choice, context_tokens=context_tokens),
            sandbox=choose_sandbox(sandbox_with, self.workspace, self.home),
            host_name="hana",
            relay=relay or self.relay.url,
            relay_token=lambda: relay_token,
            options=RoomOptions(**options, flag_policy=PolicySettings(mode, allow, deny)),
            limits=limits or LimitSettings(),
            membership=membership,
            rates=rates or Rates(),
            http=LOOPBACK,
            grpc=LOOPBACK,
            tls=tls,
            dialer=dialer or Dialer(),
        )
        await self.start()
        return self

    async def start(self):
        self.daemon = Daemon(self.folder, self.config, self.clock)
        ready = asyncio.get_running_loop().create_future()
        self.task = await self.stack.enter_async_context(running(self.daemon.run(ready.set_result)))
        await asyncio.wait([ready, self.task], return_when=asyncio.FIRST_COMPLETED)
        if self.task.done():
            self.task.result()
        self.stack.push_async_callback(self._stop, self.daemon, self.task)
        self.ready = ready.result().room_ready
        self.link = self.ready.link
        await self.attach_host()

    async def attach_host(self):
        seat = await self.stack.enter_async_context(AsyncExitStack())
        self.host = await self._seat(attach(self.ready.room, home=self.home), seat)
        self.detach_host = seat.aclose

    async def _stop(self, daemon, task):
        daemon.stop(close=True)
        await asyncio.wait([task])
        assert task.cancelled() or isinstance(task.exception(), MoothallError | None)

    def join_team(self, membership):
        """It takes effect at the next start."""
        self.config = replace(self.config, membership=membership)

    async def restart(self, **options):
        options = replace(self.config.options, **options, flag_policy=PolicySettings())
        self.config = replace(self.config, options=options)
        self.daemon.stop(close=False)
        await self.task
        await self.start()

    async def _seat(self, entering, stack=None):
        stack = stack or self.stack
        member = Member(await stack.enter_async_context(entering))
        await stack.enter_async_context(running(member.listen()))
        await member.next("room.joined")
        return member

    def knock(self, name="gus", link=None, **options):
        """A task that gives the guest once they are in, or raises the refusal."""
        task = asyncio.create_task(self._seat(join(link or self.link, name, **options)))
        self.stack.push_async_callback(_abandon, task)
        return task

    def enter(self, device, listing):
        """The same for a teammate."""
        task = asyncio.create_task(self._seat(enter(listing, device)))
        self.stack.push_async_callback(_abandon, task)
        return task

    async def admit(self, name="gus", role="", **options):
        knocking = self.knock(name, **options)
        shown = f"~{name}" if self.config.membership else name
        request = await self.host.next("join.requested", name=shown)
        await self.host.call("join.decide", request_id=request.request_id, allow=True, role=role)
        guest = await knocking
        await guest.next("member.joined", member_id=guest.id)
        return guest

    async def with_pass(self, name="bot", kind="KIND_AGENT", **limits):
        """A new pass, and a client that holds its seat as a gateway would."""
        made = await self.host.call("pass.create", name=name, kind=kind, **limits)
        return made, await self.holding(made.token)

    async def holding(self, token):
        held, link = Pass.read(token, 0), Link.parse(self.link)
        entering = join(replace(link, code=""), "pass", key=held.noise_secret, knock=False)
        return await self.stack.enter_async_context(entering)

    async def pair(self, hours=0, **options):
        link = (await self.host.call("device.pair", hours=hours)).link
        device = await self.knock("phone", link, **options)
        await device.next("member.joined", member_id=device.id)
        return device

    async def line(self, key=None):
        """A sealed connection with no client around it."""
        link = Link.parse(self.link)
        pipe = await self.stack.enter_async_context(dial(link.relay, "relay.join"))
        line = await SealedConnection.open(pipe, link.room, key or token_bytes(32), SYSTEM_CLOCK)
        await self.stack.enter_async_context(running(line.run()))
        return line

    @property
    def token(self):
        return (self.folder.path / "token").read_text()

    def audit(self):
        return [json.loads(x) for x in (self.folder.path / "audit.jsonl").read_text().splitlines()]


async def _abandon(task):
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def raw_call(line, op, request=b"", **fields):
    """The first output of a call, with no check by the client."""
    encoded = request if isinstance(request, bytes) else request.SerializeToString()
    outputs = line.call(Call(op=op, input=encoded, **fields))
    try:
        return await asyncio.wait_for(anext(outputs), PATIENCE)
    finally:
        await outputs.aclose()
