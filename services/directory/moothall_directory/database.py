"""The SQL database: brought up to date at the start, and used off the event loop."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DBAPIError

from moothall.errors import Conflict, Malformed

T = TypeVar("T")


class Database:
    def __init__(self, file: Path) -> None:
        file.touch(mode=0o600)
        self._file = file
        # Errors are logged, and their parameters would hold hashes.
        self._engine = create_engine(URL.create("sqlite", database=str(file)), hide_parameters=True)
        event.listen(self._engine, "connect", _prepare)

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await self._run("BEGIN", work)

    async def write(self, work: Callable[[Connection], T]) -> T:
        """In one transaction, while nobody else writes."""
        return await self._run("BEGIN IMMEDIATE", work)

    async def _run(self, begin: str, work: Callable[[Connection], T]) -> T:
        def transact() -> T:
            with self._engine.begin() as db:
                db.exec_driver_sql(begin)
                return work(db)

        return await asyncio.to_thread(transact)

    async def migrate(self) -> None:
        try:
            await self.write(_upgrade)
        except CommandError:
            raise Conflict(f"{self._file} is from a later Moothall. Upgrade to open it.") from None
        except DBAPIError as error:
            raise Malformed(f"{self._file} cannot be used: {error.orig}.") from None

    def close(self) -> None:
        self._engine.dispose()


def _prepare(connection: Any, _record: object) -> None:
    # Python's own BEGIN leaves out schema changes, so a migration could be left half done.
    connection.isolation_level = None
    connection.execute("PRAGMA foreign_keys = ON")


def _upgrade(db: Connection) -> None:
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", "moothall_directory:migrations")
    command.upgrade(config, "head")
