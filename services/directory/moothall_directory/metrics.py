"""The directory's own metrics."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from moothall_directory.handlers.listings import Listings
from moothall_directory.hashing import Hasher
from moothall_directory.storage import tables
from moothall_directory.storage.audit_log import StoredAuditLog
from moothall_directory.storage.database import Database
from moothall_directory.storage.team_store import count


@dataclass(eq=False)
class Metrics(Collector):
    """Reports the directory's counts to Prometheus."""

    _database: Database
    _hasher: Hasher
    _listings: Listings
    _audit_log: StoredAuditLog
    _accounts: int = 0
    _teams: int = 0

    async def recount(self) -> None:
        """A scrape needs no token, so it must cost the database nothing."""
        self._accounts = await self._database.read(count, tables.accounts)
        self._teams = await self._database.read(count, tables.teams)

    def collect(self) -> Iterator[Metric]:
        listed = len(self._listings.streams)
        for name, meaning, value in (
            ("accounts", "Accounts, disabled ones included.", self._accounts),
            ("teams", "Teams.", self._teams),
            ("listings", "Rooms that keep their listing through this node.", listed),
            ("hash_queue", "Secrets that are being hashed, or wait to be.", len(self._hasher.jobs)),
            ("database_up", "Whether the database answers.", self._database.up),
        ):
            yield GaugeMetricFamily(f"moothall_directory_{name}", meaning, value)
        yield CounterMetricFamily(
            "moothall_directory_audit_lost",
            "Audit records that went to standard output alone.",
            self._audit_log.lost,
        )
