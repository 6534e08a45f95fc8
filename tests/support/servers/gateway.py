"""A gateway in the test's own process."""

import asyncio
import json
from contextlib import AsyncExitStack

import httpx

from moothall.clock import SYSTEM_CLOCK
from moothall.transport.dial import Server, post
from moothall_gateway.roles import AUDIENCE, GATEWAY
from moothall_gateway.server import GatewaySettings, serve_gateway
from support.rooms import LOOPBACK, PATIENCE


class Gateway:
    def __init__(self, relay, clock=SYSTEM_CLOCK, **settings):
        """`relay` is a `Relay`, or an address."""
        self.audit = []
        self._settings = {"relay": getattr(relay, "url", relay), **settings}
        self._http, self._clock = LOOPBACK, clock
        self._stack = AsyncExitStack()

    async def start(self):
        serving = serve_gateway(
            GatewaySettings(self._http, LOOPBACK, **self._settings),
            lambda line: self.audit.append(json.loads(line)),
            self._clock,
        )
        self.service = await self._stack.enter_async_context(serving)
        self._http, self.grpc = self.service.http, str(self.service.grpc)
        self.url = f"http{'s' if 'tls' in self._settings else ''}://{self._http}"
        return self

    async def stop(self):
        await self._stack.aclose()

    async def call(self, op, token, /, **fields):
        """By `POST /io`."""
        return await post(Server(AUDIENCE, self.url, GATEWAY), op, fields, token)

    async def metrics(self):
        async with httpx.AsyncClient(timeout=PATIENCE) as client:
            return (await client.get(f"{self.url}/metrics")).text

    def metric(self, name, **labels):
        return self.service.registry.get_sample_value(name, labels)

    async def until(self, name, value):
        """A gauge has no event to wait on."""
        async with asyncio.timeout(PATIENCE):
            while self.metric(name) != value:
                await asyncio.sleep(0.001)
