"""The audit records of every replica, kept in the database for admins to read."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime

import structlog
from sqlalchemy import Connection, insert, select

from moothall.cancellation import in_background
from moothall.checkpoint.caller import Caller
from moothall.clock import Clock
from moothall.server.service import CHORE_SECONDS
from moothall.v1 import directory_pb2 as rpc
from moothall_directory.roles import Actor
from moothall_directory.storage.database import Database
from moothall_directory.storage.tables import audit

PAGE = 200
MAX_WAITING = 10_000
_BATCH = 500
_log = structlog.get_logger()


class StoredAuditLog:
    """Writes audit records to the database in the background, and handles `audit.list`."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self.lost = 0
        """How many records did not fit in the queue. Standard output has them."""
        self._database = database
        self._clock = clock
        self._waiting: list[dict[str, str]] = []
        self._more = asyncio.Event()
        self._flushing = asyncio.Lock()

    def append(self, record: str) -> None:
        """A call does not wait for its record, which is written moments later."""
        if len(self._waiting) >= MAX_WAITING:
            self.lost += 1
        else:
            self._waiting.append({"id": secrets.token_hex(16), "record": record.strip()})
            self._more.set()

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        try:
            async with in_background(self._keep_writing()):
                yield
        finally:
            with suppress(Exception):
                await self._flush()
            if self._waiting:
                _log.warning("audit records did not reach the database", count=len(self._waiting))

    async def list_audit(
        self, caller: Caller, request: rpc.ListAuditRequest
    ) -> rpc.ListAuditResponse:
        await self._flush()
        query = select(audit.c.number, audit.c.record).order_by(audit.c.number.desc())
        if request.before:
            query = query.where(audit.c.number < request.before)
        rows = await self._database.read(lambda db: db.execute(query.limit(PAGE + 1)).all())
        return rpc.ListAuditResponse(
            records=[_to_proto(*row) for row in rows[:PAGE]],
            next=rows[PAGE - 1].number if len(rows) > PAGE else 0,
        )

    async def _keep_writing(self) -> None:
        while True:
            await self._more.wait()
            try:
                self._more.clear()
                await self._flush()
            except Exception as error:
                if self._database.up:
                    _log.error("audit records cannot be stored", cause=repr(error))
                self._more.set()
                await self._clock.sleep(CHORE_SECONDS)

    async def _flush(self) -> None:
        """Write the records that wait now, and not later ones, which may never stop coming."""
        async with self._flushing:
            for _ in range(0, len(self._waiting), _BATCH):
                batch = self._waiting[:_BATCH]
                await self._database.write(_store, batch)
                del self._waiting[: len(batch)]


def _store(db: Connection, batch: list[dict[str, str]]) -> None:
    # A write whose answer was lost is tried again.
    stored = set(db.scalars(select(audit.c.id).where(audit.c.id.in_(x["id"] for x in batch))))
    if new := [each for each in batch if each["id"] not in stored]:
        db.execute(insert(audit), new)


def _to_proto(number: int, stored: str) -> rpc.AuditRecord:
    record = json.loads(stored)
    # Without the device's team: an admin is not told which teams there are.
    actor = Actor.named(record["subject"])
    copied = ("op", "role", "transport", "address", "outcome", "step", "reason")
    return rpc.AuditRecord(
        number=number,
        at=datetime.fromisoformat(record["at"]),
        account=actor.account,
        device=actor.device,
        **{name: record.get(name, "") for name in copied},
    )
