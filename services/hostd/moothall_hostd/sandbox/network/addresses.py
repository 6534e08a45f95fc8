"""Tells an address on the internet from one on the host's machine or its private network."""

import os
import socket
from collections.abc import Collection
from contextlib import suppress
from enum import Enum, auto
from ipaddress import IPv4Address, IPv4Interface, IPv6Interface, ip_interface, ip_network

import ifaddr

from moothall_hostd.policy.destination import Address, unmapped

Interface = IPv4Interface | IPv6Interface

_PRIVATE = [
    *map(ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10")),
    ip_network("fc00::/7"),
]
# Python's `is_global` passes some of these, and which ones depends on its version.
_SPECIAL = [
    *map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "224.0.0.0/4")),
    *map(ip_network, ("2001::/23", "2002::/16", "3fff::/20")),  # With Teredo and 6to4.
    # Clouds' services for the machine itself, outside the link-local range.
    *map(ip_network, ("168.63.129.16/32", "100.100.100.200/32", "fd00:ec2::/32")),
]
_GLOBAL_IPV6 = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# A VPN's adapter may claim half of all addresses as its network.
_SHORTEST_LAN_PREFIX = 8


class Scope(Enum):
    """Where an address leads."""

    PUBLIC = auto()
    PRIVATE = auto()
    """Another machine on the host's own network, as a company's package index is."""
    LOCAL = auto()
    """The host's machine, a link-local address, or one that is set aside for some other use."""


def scope_of(address: Address, interfaces: Collection[Interface]) -> Scope:
    address = unmapped(address)
    if address in _NAT64:
        inner = scope_of(IPv4Address(address.packed[-4:]), interfaces)
        return Scope.PUBLIC if inner is Scope.PUBLIC else Scope.LOCAL
    if any(address == each.ip for each in interfaces) or any(address in x for x in _SPECIAL):
        return Scope.LOCAL
    if any(address in network for network in _PRIVATE):
        return Scope.PRIVATE
    if not address.is_global or (address.version == 6 and address not in _GLOBAL_IPV6):
        return Scope.LOCAL
    # With IPv6, the machines at home or in the office have global addresses.
    lans = (x.network for x in interfaces if x.network.prefixlen >= _SHORTEST_LAN_PREFIX)
    return Scope.PRIVATE if any(address in lan for lan in lans) else Scope.PUBLIC


def own_interfaces() -> list[Interface]:
    return [
        ip_interface((each.ip if isinstance(each.ip, str) else each.ip[0], each.network_prefix))
        for adapter in ifaddr.get_adapters()
        for each in adapter.ips
    ]


def own_ports() -> set[int]:
    """The TCP ports that hostd listens on. Asking the system finds those of any library too."""
    ports = set()
    for descriptor in os.listdir("/dev/fd"):  # noqa: PTH208
        with suppress(OSError):
            # Not a duplicate: closing one of the log's file would end SQLite's locks on it.
            borrowed = socket.socket(fileno=int(descriptor))
            try:
                if _is_tcp_listener(borrowed):
                    ports.add(borrowed.getsockname()[1])
            finally:
                borrowed.detach()
    return ports


def _is_tcp_listener(candidate: socket.socket) -> bool:
    # macOS does not answer SO_ACCEPTCONN.
    with suppress(OSError):
        candidate.getpeername()
        return False
    is_internet = candidate.family in (socket.AF_INET, socket.AF_INET6)
    return is_internet and candidate.type == socket.SOCK_STREAM
