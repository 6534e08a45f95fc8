"""Starts a directory."""

import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

import structlog

from moothall.checkpoint.revocations import LocalRevocations
from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.home import write_private
from moothall.operations import Operations
from moothall.service import Service, ServiceSettings
from moothall.v1 import directory_pb2
from moothall_directory import store
from moothall_directory.accounts import Accounts
from moothall_directory.database import Database
from moothall_directory.hashing import ROUNDS, Hasher
from moothall_directory.roles import AUDIENCE, ROLES

DIRECTORY = Operations(directory_pb2.DESCRIPTOR.services_by_name["DirectoryService"])
DATABASE_NAME = "directory.sqlite"
BOOTSTRAP_NAME = "bootstrap"


@dataclass(frozen=True, kw_only=True)
class DirectorySettings(ServiceSettings):
    folder: Path
    rounds: int = ROUNDS


class _Logins(LocalRevocations):
    """A token holds only while the database says so, which no restart can forget."""

    def __init__(self, database: Database, clock: Clock) -> None:
        super().__init__(clock)
        self._database = database

    async def among(self, names: Sequence[str]) -> list[str]:
        token_id = names[0]
        holds = await self._database.run(lambda db: store.is_logged_in(db, token_id))
        return [] if holds else [token_id]


@asynccontextmanager
async def serve_directory(
    settings: DirectorySettings, audit: Callable[[str], object], clock: Clock = SYSTEM_CLOCK
) -> AsyncIterator[Service]:
    with (
        closing(Database(settings.folder / DATABASE_NAME)) as database,
        closing(Hasher(settings.rounds)) as hasher,
    ):
        await database.migrate()
        is_new = not await database.run(lambda db: store.is_used(db, store.BOOTSTRAP))
        bootstrap = _bootstrap_secret(settings.folder / BOOTSTRAP_NAME, needed=is_new)
        logins = _Logins(database, clock)
        service = Service(AUDIENCE, DIRECTORY, ROLES, settings, audit, clock, logins)
        tokens = service.checkpoint.tokens
        accounts = Accounts(database, hasher, tokens, service.budgets, bootstrap, clock)
        async with service.serving(accounts, []):
            yield service


def _bootstrap_secret(file: Path, *, needed: bool) -> str:
    """A new one at each start, until the first account is made."""
    secret = secrets.token_hex(16)
    if needed:
        write_private(file, f"{secret}\n")
        structlog.get_logger().info("there is no account yet", first_invite_in=str(file))
    else:
        file.unlink(missing_ok=True)
    return secret
