"""The room's log: numbered, hash-chained and signed records in SQLite."""

import hashlib
import secrets
import sqlite3
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from moothall.envelope import event_name
from moothall.sealed.identity import LOG_HEAD, RoomIdentity
from moothall.v1.events_pb2 import Event
from moothall.v1.log_pb2 import RecordHeader

FORMAT = 2
"""From 2, a header says whether its event is private. Earlier records stay as they were."""
_SCHEMA = f"""
BEGIN;
CREATE TABLE records (
    seq INTEGER PRIMARY KEY,
    header BLOB NOT NULL,
    salt BLOB NOT NULL,
    body BLOB NOT NULL,
    cause BLOB
);
CREATE INDEX records_by_cause ON records (cause) WHERE cause IS NOT NULL;
CREATE TABLE head (
    seq INTEGER NOT NULL, hash BLOB NOT NULL, signing_key BLOB NOT NULL, signature BLOB NOT NULL
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


@dataclass(frozen=True)
class Head:
    """The last record's number, and the hash that stands for the whole log up to it."""

    seq: int
    hash: bytes

    @classmethod
    def of_empty_log(cls, room: str) -> "Head":
        return cls(0, digest(room.encode()))

    def __str__(self) -> str:
        return f"{self.seq}:{self.hash.hex()}"

    def __bytes__(self) -> bytes:
        return self.seq.to_bytes(8, "big") + self.hash


def header_of(event: Event, body_hash: bytes, previous: Head, cause: bytes | None) -> RecordHeader:
    return RecordHeader(
        seq=previous.seq + 1,
        at=event.at,
        event=event_name(event),
        actor=event.actor,
        body_hash=body_hash,
        previous=previous.hash,
        cause=cause,
        private=bool(event.only_for),
    )


class Log:
    @staticmethod
    def create(path: Path, identity: RoomIdentity) -> None:
        path.touch(mode=0o600, exist_ok=False)
        head = Head.of_empty_log(identity.room)
        signature = identity.sign(LOG_HEAD, bytes(head))
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("PRAGMA journal_mode = WAL")
            db.executescript(_SCHEMA)
            db.execute(
                "INSERT INTO head VALUES (?, ?, ?, ?)",
                (head.seq, head.hash, identity.keys.signing_key, signature),
            )

    def __init__(self, path: Path, identity: RoomIdentity) -> None:
        self._identity = identity
        self._db = sqlite3.connect(path)
        self._db.execute("PRAGMA synchronous = FULL")
        if self._db.execute("PRAGMA user_version").fetchone()[0] < FORMAT:
            self._db.execute(f"PRAGMA user_version = {FORMAT}")
        self.head = Head(*self._db.execute("SELECT seq, hash FROM head").fetchone())

    def close(self) -> None:
        self._db.close()

    def append(self, events: Sequence[Event], cause: bytes | None = None) -> None:
        """Number the events and store them. On return all are on disk; on an error none is."""
        head, rows, cause = self.head, [], cause and self._keyed(cause)
        for event in events:
            event.seq = head.seq + 1
            salt, body = secrets.token_bytes(16), event.SerializeToString()
            header = header_of(event, digest(salt + body), head, cause).SerializeToString()
            head = Head(event.seq, digest(header))
            rows.append((event.seq, header, salt, body, cause))
        signature = self._identity.sign(LOG_HEAD, bytes(head))
        with self._db:
            self._db.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?)", rows)
            self._db.execute(
                "UPDATE head SET seq = ?, hash = ?, signature = ?", (head.seq, head.hash, signature)
            )
        self.head = head

    def after(self, seq: int) -> Generator[tuple[Event, int], None, None]:
        """Each later event, with its size."""
        query = "SELECT body FROM records WHERE seq > ? ORDER BY seq"
        with closing(self._db.execute(query, (seq,))) as rows:
            for (body,) in rows:
                yield Event.FromString(body), len(body)

    def caused_by(self, cause: bytes) -> list[Event]:
        # Format 1 stored a cause as it was.
        query = "SELECT body FROM records WHERE cause IN (?, ?) ORDER BY seq"
        rows = self._db.execute(query, (self._keyed(cause), cause))
        return [Event.FromString(body) for (body,) in rows]

    def _keyed(self, cause: bytes) -> bytes:
        """A cause is a hash of the request, and a withheld record's header is exported."""
        return self._identity.derive(f"cause {cause.hex()}")
