"""Opens a connection for a command: the host's yes, then the lookup, the check, and the call."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address

from moothall.errors import Denied
from moothall_hostd.policy.destination import Address, Destination, unmapped
from moothall_hostd.sandbox.network import addresses
from moothall_hostd.sandbox.network.addresses import Interface, Scope, scope_of
from moothall_hostd.sandbox.network.gate import Gate
from moothall_hostd.sandbox.network.upstream import Upstream

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_CONNECT_SECONDS = 10
_TRIES_PER_FAMILY = 2
_WARNINGS = {
    Scope.PUBLIC: "",
    Scope.PRIVATE: "That address is on your private network.",
    Scope.LOCAL: "That address is on this machine, or is set aside for local use.",
}
# Slow lookups must not take the threads that the rest of hostd works in.
_LOOKUPS = ThreadPoolExecutor(4, "lookup")


async def _resolve(name: str) -> list[Address]:
    lookup = _LOOKUPS.submit(socket.getaddrinfo, name, None, type=socket.SOCK_STREAM)
    return [ip_address(entry[4][0]) for entry in await asyncio.wrap_future(lookup)]


async def _connect(address: Address, port: int) -> Streams:
    return await asyncio.open_connection(str(address), port)


@dataclass(frozen=True)
class Dialer:
    """The way out to the network. A test gives it a resolver and a connector of its own."""

    resolve: Callable[[str], Awaitable[list[Address]]] = _resolve
    connect: Callable[[Address, int], Awaitable[Streams]] = _connect
    interfaces: Callable[[], Collection[Interface]] = addresses.own_interfaces

    async def open(self, destination: Destination, scheme: str, gate: Gate) -> Streams:
        """Raises `Denied` if it is not allowed, and `OSError` if it cannot be reached."""
        interfaces = await asyncio.to_thread(self.interfaces)
        if address := destination.address:
            scope = scope_of(address, interfaces)
            await _admit_address(destination, scope, gate)
            upstream = Upstream.on_the_way_to(destination, scheme)
            if upstream and scope is Scope.PUBLIC:
                return await _through(upstream, destination)
            return await self._first_to_answer([address], destination.port)
        # A lookup tells the name to its owner's server, and a name can spell out a secret.
        await gate.admit(destination)
        return await self._open_name(destination, scheme, gate, interfaces)

    async def _open_name(
        self, destination: Destination, scheme: str, gate: Gate, interfaces: Collection[Interface]
    ) -> Streams:
        upstream = Upstream.on_the_way_to(destination, scheme)
        found: dict[Scope, list[Address]] = {}
        with suppress(socket.gaierror):
            for address in await self.resolve(destination.host):
                found.setdefault(scope_of(address, interfaces), []).append(unmapped(address))
        # Behind such a proxy, the machine itself often cannot look up outside names.
        if upstream and found.keys() <= {Scope.PUBLIC}:
            await _check_port(destination.port)
            return await _through(upstream, destination)
        if Scope.PUBLIC in found and not upstream:
            return await self._first_to_answer(found[Scope.PUBLIC], destination.port)
        if Scope.PRIVATE in found:
            address = min(found[Scope.PRIVATE], key=lambda each: each.packed)
            reason = f"{destination.host} is allowed, and leads to this address."
            await _admit_address(
                Destination(str(address), destination.port), Scope.PRIVATE, gate, reason
            )
            return await self._first_to_answer([address], destination.port)
        if found:
            raise Denied(
                "It leads to the host's machine or to a reserved address. Only a card that names "
                "the address itself can allow that."
            )
        raise OSError("The name was not found")

    async def _first_to_answer(self, checked: list[Address], port: int) -> Streams:
        families = [[each for each in checked if each.version == version] for version in (4, 6)]
        *others, last = (each for family in families for each in family[:_TRIES_PER_FAMILY])
        for address in others:
            with suppress(OSError):
                async with asyncio.timeout(_CONNECT_SECONDS):
                    return await self.connect(address, port)
        async with asyncio.timeout(_CONNECT_SECONDS):
            return await self.connect(last, port)


async def _admit_address(to: Destination, scope: Scope, gate: Gate, reason: str = "") -> None:
    if scope is not Scope.PUBLIC:
        await _check_port(to.port)
    await gate.admit(to, reason, _WARNINGS[scope])


async def _check_port(port: int) -> None:
    """For any address that may lead back here, as a container's gateway or a local proxy does."""
    if port in await asyncio.to_thread(addresses.own_ports):
        raise Denied("That port is Moothall's own, and no answer opens it.")


async def _through(upstream: Upstream, destination: Destination) -> Streams:
    async with asyncio.timeout(_CONNECT_SECONDS * _TRIES_PER_FAMILY):
        return await upstream.tunnel(destination)
