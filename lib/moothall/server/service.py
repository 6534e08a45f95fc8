"""The one way to start a replicated service: keys, Redis, the checkpoint, ports and draining."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import structlog
from grpc import GenericRpcHandler
from grpc_health.v1 import health
from prometheus_client import Gauge
from starlette.routing import BaseRoute

from moothall.address import Address
from moothall.cancellation import in_background
from moothall.checkpoint.caller import Networks
from moothall.checkpoint.over_http import IoRoute
from moothall.checkpoint.over_websocket import websocket_route
from moothall.checkpoint.rate_limits import LocalRateLimits, Rates
from moothall.checkpoint.revocations import LocalRevocations
from moothall.checkpoint.steps import Checkpoint, Roles
from moothall.checkpoint.tokens import Tokens
from moothall.clock import Clock
from moothall.errors import Conflict
from moothall.server.http_server import serve_http
from moothall.server.serving import Tls, new_registry, serve_grpc
from moothall.state.keyfile import ensure_keys, read_keys, read_revoked
from moothall.transport.operations import Operations

if TYPE_CHECKING:
    from moothall.state.redis_state import RedisState

CHORE_SECONDS = 2.0
"""How soon a node learns of a new key, a revocation, a lost lease or the return of Redis."""

_log = structlog.get_logger()


@dataclass(frozen=True)
class ServiceSettings:
    """The settings that the relay, the directory and the gateway share."""

    http: Address
    grpc: Address
    public_url: str = ""
    redis: str = field(default="", repr=False)
    keys: Path | None = None
    """Without a file, the keys are this process's own."""
    revoked: Path | None = None
    tls: Tls | None = None
    proxies: Networks = ()
    rates: Rates = field(default_factory=Rates)
    drain_seconds: float = 0
    public_grpc: Address | None = None


class Service:
    """One node of the relay, the directory or the gateway: its checkpoint, ports and chores."""

    def __init__(
        self,
        name: str,
        operations: Operations,
        roles: Roles,
        settings: ServiceSettings,
        audit: Callable[[str], object],
        clock: Clock,
        revocations: LocalRevocations | None = None,
        tokens: Tokens | None = None,
    ) -> None:
        """`revocations` is for a service that keeps its own record of which tokens hold, and
        `tokens` for one whose tokens others issue."""
        self.http, self.grpc = settings.http, settings.grpc
        """With the ports that they got, once it is serving."""
        self.public_http: Address | None = None
        """The port of `serving_publicly`, if there is one."""
        self.registry = new_registry()
        self.redis: RedisState | None = None
        self.chores: list[Callable[[], Awaitable[None]]] = [self._read_files, self._sync]
        self.settings = settings
        self._clock = clock
        self._health = health.aio.HealthServicer()
        self._ready = True
        self._revocations, rate_limits = LocalRevocations(clock), LocalRateLimits(clock)
        if settings.redis:
            # Imported here so that a room's own relay runs without the Redis libraries.
            from moothall.state import redis_state

            redis = self.redis = redis_state.RedisState(settings.redis)
            self._revocations = redis_state.RedisRevocations(redis, clock)
            rate_limits = redis_state.RedisRateLimits(redis, name, clock)
            up = Gauge("moothall_redis_up", "Whether Redis answers.", registry=self.registry)
            up.set_function(lambda: redis.up)
        self._revocations = revocations or self._revocations
        self.rate_limits = rate_limits
        keyring = ensure_keys(settings.keys) if settings.keys else None
        self.checkpoint = Checkpoint(
            operations,
            roles,
            tokens=tokens or Tokens(name, clock, keyring),
            audit=audit,
            registry=self.registry,
            clock=clock,
            rates=settings.rates,
            rate_limits=rate_limits,
            revocations=self._revocations,
        )

    def describe(self, authority: str) -> dict[str, Any]:
        """The answer to `SERVICE.describe`, for a caller who sent this Host header."""
        settings = self.settings
        # A port of 0 stands for the one that the server got.
        url = re.sub(r":0$", f":{(self.public_http or self.http).port}", settings.public_url)
        if self.public_http:
            return {"public_url": url}
        public, came_by = urlsplit(url), re.sub(r":(80|443)$", "", authority.lower())
        if settings.public_grpc and came_by == re.sub(r":(80|443)$", "", public.netloc.lower()):
            grpc, tls = settings.public_grpc, public.scheme == "https"
        else:
            grpc, tls = Address("", self.grpc.port), settings.tls is not None
        return {"grpc_host": grpc.host, "grpc_port": grpc.port, "grpc_tls": tls, "public_url": url}

    @asynccontextmanager
    async def serving(
        self,
        handlers: Sequence[object],
        routes: Sequence[BaseRoute],
        adapters: Mapping[str, GenericRpcHandler] | None = None,
    ) -> AsyncIterator[None]:
        settings, checkpoint, proxies = self.settings, self.checkpoint, self.settings.proxies
        checkpoint.bind(*handlers)
        routes = [IoRoute(checkpoint, proxies), websocket_route(checkpoint, proxies), *routes]
        async with AsyncExitStack() as stack:
            if self.redis:
                stack.push_async_callback(self.redis.close)
                await self.redis.check(must_answer=False)
            await self._read_files()
            await self._sync()
            grpc = serve_grpc(
                checkpoint,
                settings.grpc,
                tls=settings.tls,
                proxies=proxies,
                health=self._health,
                adapters=adapters,
            )
            bound = await stack.enter_async_context(grpc)
            self.grpc = bound or settings.grpc
            http = serve_http(
                settings.http, routes, self.registry, settings.tls, lambda: self._ready, self._clock
            )
            self.http = await stack.enter_async_context(http)
            await stack.enter_async_context(in_background(self._do_chores()))
            stack.push_async_callback(self._drain)
            yield

    @asynccontextmanager
    async def serving_publicly(
        self, address: Address, routes: Sequence[BaseRoute], tls: Tls | None
    ) -> AsyncIterator[None]:
        """Open a second HTTP port with these routes and no metrics, and stop advertising gRPC."""
        serving = serve_http(address, routes, None, tls, lambda: self._ready, self._clock)
        async with serving as self.public_http:
            yield

    async def _drain(self) -> None:
        """Fail the probes first, so that disconnected clients reconnect to another node."""
        self._ready = False
        await self._health.enter_graceful_shutdown()
        if self.settings.drain_seconds:
            _log.info("draining", seconds=self.settings.drain_seconds)
            await self._clock.sleep(self.settings.drain_seconds)
        self.checkpoint.close(Conflict("This node is stopping. Connect again.", reason="draining"))

    async def _do_chores(self) -> None:
        last_errors: dict[object, str] = {}
        while True:
            for chore in self.chores:
                try:
                    await chore()
                    last_errors.pop(chore, None)
                except Exception as error:
                    # A key file that is broken in an edit must not stop the rooms that are open.
                    if last_errors.get(chore) != repr(error):
                        _log.error("a chore failed", cause=repr(error))
                    last_errors[chore] = repr(error)
            await self._clock.sleep(CHORE_SECONDS)

    async def _read_files(self) -> None:
        if self.settings.revoked:
            self._revocations.merge(read_revoked(self.settings.revoked))
        if self.settings.keys:
            self.checkpoint.tokens.keyring = read_keys(self.settings.keys)

    async def _sync(self) -> None:
        if self.redis:
            await self.redis.probe()
        await self._revocations.sync()
        self.checkpoint.end_revoked_streams()
