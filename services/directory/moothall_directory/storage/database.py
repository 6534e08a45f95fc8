"""The SQL database: brought up to date at the start, and used off the event loop.

Writers take turns, on PostgreSQL as on SQLite and across replicas. So a rule that is checked and
then acted on in one `write` needs no thought about races. Readers wait for nobody.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import structlog
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError

from moothall.errors import Conflict, Internal, Invalid, Malformed

T = TypeVar("T")
P = ParamSpec("P")
Query = Callable[Concatenate[Connection, P], T]

_READERS = 4
_ANSWER_SECONDS = 8
_WRITE_LOCK = {
    "sqlite": ["BEGIN IMMEDIATE"],
    "postgresql": [
        # Each statement must see what the writer before has done, whatever the server's default.
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
        # A replica that freezes loses the lock. The number is "moothall" in ASCII.
        "SELECT set_config('idle_in_transaction_session_timeout', '10s', true), "
        "pg_advisory_xact_lock(7885644018307132524)",
    ],
}
# So that a server which has vanished is noticed. The address can set others.
_TIMEOUTS = {
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
}
_log = structlog.get_logger()


class Database:
    """A SQLite or PostgreSQL database whose transactions run in threads."""

    def __init__(self, where: Path | str) -> None:
        """A SQLite file, or the address of a PostgreSQL database."""
        self.up = True
        self._name = str(where) if isinstance(where, Path) else "The database in --database"
        self._engine = _sqlite(where) if isinstance(where, Path) else _postgresql(where)
        self._readers, self._writer = ThreadPoolExecutor(_READERS), ThreadPoolExecutor(1)
        self._write_lock = _WRITE_LOCK[self._engine.name]

    async def read(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `query` with a connection, and then the other arguments."""
        return await self._run(self._readers, [], lambda db: query(db, *args, **kwargs))

    async def write(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """The same, in one transaction, while nobody else writes."""
        return await self._run(
            self._writer, self._write_lock, lambda db: query(db, *args, **kwargs)
        )

    async def migrate(self, revision: str = "head") -> None:
        def upgrade(db: Connection) -> None:
            config = Config(attributes={"connection": db})
            config.set_main_option("script_location", "moothall_directory:migrations")
            command.upgrade(config, revision)

        try:
            await asyncio.wrap_future(
                self._writer.submit(self._transact, self._write_lock, upgrade)
            )
        except CommandError:
            raise Conflict(f"{self._name} is from a later Moothall. Upgrade to open it.") from None
        except DBAPIError as error:
            raise Malformed(
                f"{self._name} cannot be used: {_cause(error)}. Mend that, and start again."
            ) from None

    def close(self) -> None:
        # SQLite's file is whole only once its last connection has closed. A server may hang.
        for threads in (self._readers, self._writer):
            threads.shutdown(wait=self._engine.name == "sqlite", cancel_futures=True)
        self._engine.dispose()

    async def _run(
        self, threads: ThreadPoolExecutor, first: Sequence[str], work: Callable[[Connection], T]
    ) -> T:
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                result = await asyncio.wrap_future(threads.submit(self._transact, first, work))
        except TimeoutError:
            raise self._away(f"no answer in {_ANSWER_SECONDS} s") from None
        except DBAPIError as error:
            if isinstance(error, OperationalError | InterfaceError) or error.connection_invalidated:
                raise self._away(_cause(error)) from None
            raise
        if not self.up:
            _log.info("the database is back")
        self.up = True
        return result

    def _transact(self, first: Sequence[str], work: Callable[[Connection], T]) -> T:
        with self._engine.begin() as db:
            for statement in first:
                db.exec_driver_sql(statement)
            return work(db)

    def _away(self, cause: str) -> Internal:
        if self.up:
            _log.warning("the database is away", cause=cause)
        self.up = False
        return Internal(
            "The directory cannot reach its database just now. Try again shortly.",
            reason="database_away",
        )


def _cause(error: DBAPIError) -> str:
    """The driver names the host, the user and the database, and never the password."""
    return " ".join(str(error.orig).partition("\n")[0].split()).rstrip(".")


def _sqlite(file: Path) -> Engine:
    def prepare(connection: Any, _record: object) -> None:
        # Python's own BEGIN leaves out schema changes, so a migration could be left half done.
        connection.isolation_level = None
        connection.execute("PRAGMA foreign_keys = ON")
        # It does not wait for a lock, but it stays set, so one connection in a race is enough.
        with suppress(sqlite3.OperationalError):
            connection.execute("PRAGMA journal_mode = WAL")

    file.touch(mode=0o600)
    # Errors are logged, and their parameters would hold hashes.
    engine = create_engine(URL.create("sqlite", database=str(file)), hide_parameters=True)
    event.listen(engine, "connect", prepare)
    return engine


def _postgresql(address: str) -> Engine:
    # The address is not repeated, since it may hold a password.
    wrong = Invalid(
        "--database must be an address such as postgresql://USER:PASSWORD@host:5432/NAME. "
        "In the password, write @ as %40."
    )
    try:
        url = make_url(address)
        # With a second @, part of the password would be taken for the host, and shown as that.
        if url.get_backend_name() not in ("postgresql", "postgres") or address.count("@") > 1:
            raise wrong
        url = url.set(drivername="postgresql+psycopg", query={**_TIMEOUTS, **url.query})
        return create_engine(url, hide_parameters=True, pool_pre_ping=True, pool_size=_READERS + 1)
    except (ArgumentError, ValueError):
        raise wrong from None
