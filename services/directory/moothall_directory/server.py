"""Starts a directory."""

import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

import structlog

from moothall.checkpoint.caller import Caller
from moothall.checkpoint.revocations import LocalRevocations
from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.home import write_private
from moothall.operations import Operations
from moothall.service import Service, ServiceSettings
from moothall.v1 import directory_pb2
from moothall_directory import device_store, store
from moothall_directory.accounts import Accounts
from moothall_directory.board import LocalBoard
from moothall_directory.database import Database
from moothall_directory.devices import Devices
from moothall_directory.hashing import ROUNDS, Hasher
from moothall_directory.listings import Listings
from moothall_directory.roles import AUDIENCE, ROLES, Actor
from moothall_directory.teams import Teams
from moothall_directory.vault import open_vault

DIRECTORY = Operations(directory_pb2.DESCRIPTOR.services_by_name["DirectoryService"])
DATABASE_NAME = "directory.sqlite"
BOOTSTRAP_NAME = "bootstrap"


@dataclass(frozen=True, kw_only=True)
class DirectorySettings(ServiceSettings):
    folder: Path
    team_key_secret: Path | None = None
    """The default is made in the folder."""
    rounds: int = ROUNDS


class _Logins(LocalRevocations):
    """A token holds only while the database says so, which no restart can forget."""

    def __init__(self, database: Database, clock: Clock) -> None:
        super().__init__(clock)
        self._database = database

    async def among(self, names: Sequence[str]) -> list[str]:
        token_id, subject = names
        if Actor.named(subject).device:
            holds = bool(
                await self._database.read(lambda db: device_store.logged_in(db, [token_id]))
            )
        else:
            holds = await self._database.read(lambda db: store.is_logged_in(db, token_id))
        return await super().among(names) if holds else [token_id]


class _Description:
    def __init__(self, service: Service, settings: DirectorySettings) -> None:
        self._service = service
        self._settings = settings

    async def describe_directory(
        self, caller: Caller, request: directory_pb2.DescribeDirectoryRequest
    ) -> directory_pb2.DescribeDirectoryResponse:
        return directory_pb2.DescribeDirectoryResponse(
            grpc_port=self._service.grpc.port,
            grpc_tls=self._settings.tls is not None,
            public_url=self._settings.public_url,
        )


@asynccontextmanager
async def serve_directory(
    settings: DirectorySettings, audit: Callable[[str], object], clock: Clock = SYSTEM_CLOCK
) -> AsyncIterator[Service]:
    with (
        closing(Database(settings.folder / DATABASE_NAME)) as database,
        closing(Hasher(settings.rounds)) as hasher,
    ):
        await database.migrate()
        vault = await open_vault(database, settings.team_key_secret, settings.folder)
        is_new = not await database.read(lambda db: store.is_used(db, store.BOOTSTRAP))
        bootstrap = _bootstrap_secret(settings.folder / BOOTSTRAP_NAME, needed=is_new)
        logins = _Logins(database, clock)
        service = Service(AUDIENCE, DIRECTORY, ROLES, settings, audit, clock, logins)
        tokens = service.checkpoint.tokens
        board = LocalBoard(clock)
        listings = Listings(database, board, tokens, service.budgets, clock)
        service.chores += [listings.end_lapsed_streams, board.tidy]
        handlers = [
            _Description(service, settings),
            Accounts(database, board, hasher, tokens, service.budgets, bootstrap, clock),
            Teams(database, board, vault, clock),
            Devices(database, board, vault, tokens, clock),
            listings,
        ]
        async with service.serving(handlers, []):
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
