"""Starts a directory."""

import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from pathlib import Path

import structlog
from fastapi.responses import PlainTextResponse
from fastapi.routing import APIRoute

from moothall.checkpoint.caller import Caller
from moothall.checkpoint.revocations import LocalRevocations
from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.server.service import Service, ServiceSettings
from moothall.state.home import write_private
from moothall.team.directory import DIRECTORY
from moothall.v1 import directory_pb2 as rpc
from moothall_directory.handlers.accounts import Accounts
from moothall_directory.handlers.devices import Devices
from moothall_directory.handlers.listings import Listings
from moothall_directory.handlers.teams import Teams
from moothall_directory.hashing import ROUNDS, Hasher
from moothall_directory.metrics import Metrics
from moothall_directory.roles import AUDIENCE, ROLES, Actor
from moothall_directory.storage import account_store, device_store
from moothall_directory.storage.audit_log import StoredAuditLog
from moothall_directory.storage.database import Database
from moothall_directory.storage.listing_store import ListingStore
from moothall_directory.storage.redis_listing_store import RedisListingStore
from moothall_directory.storage.team_keys import open_team_keys

DATABASE_NAME = "directory.sqlite"
BOOTSTRAP_NAME = "bootstrap"
# For whoever clicks an invite. It is the same for any id, so it tells of no team.
_INVITE_PAGE = """This is an invite to a Moothall team. Use the whole link in a terminal:

    moothall team join 'LINK'
"""


@dataclass(frozen=True, kw_only=True)
class DirectorySettings(ServiceSettings):
    """A directory's settings."""

    folder: Path
    """Holds what is not given: the database, the team key secret and the bootstrap secret."""
    database: str = field(default="", repr=False)
    team_key_secret: Path | None = None
    bootstrap_secret: str = field(default="", repr=False)
    rounds: int = ROUNDS


class _Logins(LocalRevocations):
    """A token holds only while the database says so, which no restart can forget."""

    def __init__(self, database: Database, clock: Clock) -> None:
        super().__init__(clock)
        self._read = database.read

    async def among(self, names: Sequence[str]) -> list[str]:
        token_id, subject = names
        if Actor.named(subject).device:
            holds = token_id in await self._read(device_store.logged_in, [token_id])
        else:
            holds = await self._read(account_store.is_logged_in, token_id)
        return await super().among(names) if holds else [token_id]


@dataclass(frozen=True)
class _Description:
    service: Service

    async def describe_directory(
        self, caller: Caller, request: rpc.DescribeDirectoryRequest
    ) -> rpc.DescribeDirectoryResponse:
        return rpc.DescribeDirectoryResponse(**self.service.describe(caller.origin.authority))


@asynccontextmanager
async def serve_directory(
    settings: DirectorySettings, audit: Callable[[str], object], clock: Clock = SYSTEM_CLOCK
) -> AsyncIterator[Service]:
    with (
        closing(Database(settings.database or settings.folder / DATABASE_NAME)) as database,
        closing(Hasher(settings.rounds)) as hasher,
    ):
        await database.migrate()
        team_keys = await open_team_keys(database, settings.team_key_secret, settings.folder)
        bootstrap = settings.bootstrap_secret or await _bootstrap_secret(database, settings.folder)
        audit_log = StoredAuditLog(database, clock)

        def record(line: str) -> None:
            audit(line)
            audit_log.append(line)

        service = Service(
            AUDIENCE, DIRECTORY, ROLES, settings, record, clock, _Logins(database, clock)
        )
        store = RedisListingStore(service.redis, clock) if service.redis else ListingStore(clock)
        parts = database, store, team_keys, service.checkpoint.tokens, service.rate_limits, clock
        listings = Listings(*parts)
        metrics = Metrics(database, hasher, listings, audit_log)
        await metrics.recount()
        service.registry.register(metrics)
        service.chores += [listings.end_lapsed_streams, store.tidy, metrics.recount]
        handlers = [
            _Description(service),
            Accounts(*parts, hasher, bootstrap),
            Teams(*parts),
            Devices(*parts),
            listings,
            audit_log,
        ]
        page = APIRoute("/t/{team}", lambda: PlainTextResponse(_INVITE_PAGE))
        async with audit_log.writing(), service.serving(handlers, [page]):
            yield service


async def _bootstrap_secret(database: Database, folder: Path) -> str:
    """A new one at each start, until the first account is made."""
    secret, file = secrets.token_hex(16), folder / BOOTSTRAP_NAME
    if await database.read(account_store.is_used, account_store.BOOTSTRAP):
        file.unlink(missing_ok=True)
    else:
        write_private(file, f"{secret}\n")
        structlog.get_logger().info("there is no account yet", first_invite_in=str(file))
    return secret
