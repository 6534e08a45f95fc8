"""The part of a damaged log that comes before the damage."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from moothall.errors import Malformed
from moothall.sealed.identity import LOG_HEAD, RoomIdentity
from moothall_hostd.storage.log import Head
from moothall_hostd.storage.verify import Chain, LogEntry, SignedHead, connect_to_read

_ROWS = "SELECT header, salt, body, cause FROM records"


class WholePart:
    """The records of a damaged log up to the first that breaks the hash chain.

    That shows them free of damage. It is no proof against a forger, as no signature covers them.
    """

    def __init__(self, path: Path, room: str) -> None:
        self.room = room
        self._path = path
        # The write-ahead log can be what is damaged, and hide a sound file.
        heads = {wal: self._end(with_wal=wal) for wal in (True, False)}
        self._with_wal = heads[True].seq >= heads[False].seq
        self.head = heads[self._with_wal]
        if not self.head.seq:
            raise Malformed(
                f"Not even the first record of {path} can be read. Restore the room's folder "
                "from a copy.",
                reason="damaged_log",
            )

    def records(self) -> Iterator[LogEntry]:
        chain = Chain(self.room, None)
        yield from islice(self._sound(chain, with_wal=self._with_wal), self.head.seq)
        if chain.head != self.head:
            raise Malformed("The log changed while it was read. Try again.", reason="damaged_log")

    def _end(self, *, with_wal: bool) -> Head:
        chain = Chain(self.room, None)
        for _ in self._sound(chain, with_wal=with_wal):
            pass
        return chain.head

    def _sound(self, chain: Chain, *, with_wal: bool) -> Iterator[LogEntry]:
        with (
            suppress(Malformed, sqlite3.Error, ValueError),
            closing(connect_to_read(self._path, with_wal=with_wal, cut=True)) as db,
        ):
            with suppress(sqlite3.Error):
                for row in db.execute(f"{_ROWS} ORDER BY seq"):
                    yield chain.add(*row)
            # Python reads one row ahead, and drops the row in hand if that fails.
            for row in db.execute(f"{_ROWS} WHERE seq = ?", (chain.head.seq + 1,)):
                yield chain.add(*row)


class SignedPart(WholePart):
    """The undamaged part of a log, signed anew so that its export verifies like any other."""

    def __init__(self, path: Path, identity: RoomIdentity) -> None:
        super().__init__(path, identity.room)
        signature = identity.sign(LOG_HEAD, bytes(self.head))
        self.signed = SignedHead(self.head, identity.keys.signing_key, signature)
