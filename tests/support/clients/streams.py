"""Bare streams to a relay, so that either side can misbehave."""

import pytest

from moothall.errors import MoothallError
from moothall.sealed.identity import RELAY_CLAIM, RoomIdentity
from moothall.transport.dial import dial
from moothall.v1.relay_pb2 import FromHost, HostRequest, HostResponse, JoinRequest, JoinResponse
from support.clients.wire import metric


class Stream:
    def __init__(self, pipe, request, response):
        self.pipe, self._request, self._response, self._frames = pipe, request, response, []

    async def send(self, *frames, **fields):
        await self.pipe.send(self._request(frames=frames, **fields).SerializeToString())

    async def next(self, kind):
        while True:
            while not self._frames:
                self._frames += self._response.FromString(await self.pipe.receive()).frames
            if (frame := self._frames.pop(0)).HasField(kind):
                return frame

    async def reason_it_ended(self):
        with pytest.raises(MoothallError) as raised:
            while True:
                await self.pipe.receive()
        return raised.value.reason


class Bench:
    """One room. Its guests come to `relay`, and so does its host unless told otherwise."""

    def __init__(self, relay, stack):
        self.relay, self.identity, self._stack = relay, RoomIdentity(), stack

    async def open(self, **where):
        self.host = await self.claim(self.identity, **where)
        await self.host.next("ready")
        return self

    async def stream(self, op, relay=None, token=""):
        kinds = (HostRequest, HostResponse) if op == "relay.host" else (JoinRequest, JoinResponse)
        return Stream(
            await self._stack.enter_async_context(dial((relay or self.relay).url, op, token)),
            *kinds,
        )

    async def claim(self, signer, **where):
        host = await self.stream("relay.host", **where)
        await host.send(keys=self.identity.keys)
        challenge = (await host.next("challenge")).challenge
        await host.send(FromHost(proof=signer.sign(RELAY_CLAIM, challenge)))
        return host

    async def knock(self):
        guest = await self.stream("relay.join")
        await guest.send(room=self.identity.room)
        return guest

    async def guest(self, listen=True):
        guest = await self.knock()
        await guest.next("keys")
        guest.number = (await self.host.next("arrived")).guest
        await self.host.send(FromHost(guest=guest.number, listen=listen))
        return guest

    async def still_serves(self, guest):
        await guest.send(b"ping")
        while (await self.host.next("noise")).guest != guest.number:
            pass
        await self.host.send(FromHost(guest=guest.number, noise=b"pong"))
        return (await guest.next("noise")).noise == b"pong"

    async def disconnects(self, reason):
        return await metric(self.relay.url, "moothall_relay_disconnects_total", reason=reason)
