"""Counts the streams that are open, and why each ends."""

from collections import Counter as Tally
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge

from moothall.checkpoint.caller import Caller
from moothall.errors import MoothallError, Restricted
from moothall_relay.peer import Peer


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
        address, peer = caller.origin.address, Peer(queue_bytes, caller.cutoff)
        error: MoothallError | None = None
        self._peers.add(peer)
        self._by_address[address] += 1
        self._open.labels(side).inc()
        try:
            if side != "node" and self._by_address[address] > self._per_address:
                crowded = "This address has too many connections. Close some."
                raise Restricted(crowded, reason="too_many")
            yield peer
        except MoothallError as raised:
            error = raised
            raise
        finally:
            self._peers.remove(peer)
            self._by_address[address] -= 1
            if not self._by_address[address]:
                del self._by_address[address]
            self._open.labels(side).dec()
            error = peer.cutoff.error or error
            self._ended.labels(side, error.reason if error else "hung_up").inc()
