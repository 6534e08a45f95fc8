"""Counts the streams that are open, and why each ends."""

import math
from collections import Counter as Tally
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge

from moothall.checkpoint.caller import Caller
from moothall.checkpoint.rate_limits import counted
from moothall.errors import MoothallError
from moothall_relay.peer import Peer

_CROWDED = "This address has too many connections. Close some."


class StreamMetrics:
    """Counts the relay's open streams, and limits those of each address."""

    def __init__(self, per_address: int, registry: CollectorRegistry) -> None:
        self._per_address = per_address
        self._peers: set[Peer] = set()
        self._by_address: Tally[str] = Tally()
        self._open = Gauge(
            "moothall_relay_connections", "Open streams.", ["side"], registry=registry
        )
        self._ended = Counter(
            "moothall_relay_disconnects",
            "Streams that ended.",
            ["side", "reason"],
            registry=registry,
        )
        queued = Gauge("moothall_relay_queue_bytes", "Bytes not yet written.", registry=registry)
        queued.set_function(lambda: sum(peer.outbox.size for peer in self._peers))
        for side in ("host", "guest", "node"):
            self._open.labels(side)

    @contextmanager
    def connection(self, side: str, caller: Caller, queue_bytes: int) -> Iterator[Peer]:
        address, peer = caller.origin.address, Peer(queue_bytes, caller.scope)
        error: MoothallError | None = None
        self._peers.add(peer)
        limit = math.inf if side == "node" else self._per_address
        self._open.labels(side).inc()
        try:
            with counted(self._by_address, address, limit, _CROWDED):
                yield peer
        except MoothallError as raised:
            error = raised
            raise
        finally:
            self._peers.remove(peer)
            self._open.labels(side).dec()
            error = peer.scope.error or error
            self._ended.labels(side, error.reason if error else "hung_up").inc()
