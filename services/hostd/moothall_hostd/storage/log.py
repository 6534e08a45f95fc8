"""The room's log: numbered, hash-chained and signed records in SQLite."""

import hashlib
import secrets
import sqlite3
from array import array
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from moothall.errors import Internal, Malformed, MoothallError
from moothall.sealed.identity import LOG_HEAD, RoomIdentity
from moothall.transport.envelope import event_name
from moothall.v1.events_pb2 import Event
from moothall.v1.log_pb2 import RecordHeader
from moothall_hostd.storage.file_guard import FileGuard

FORMAT = 5
"""From 2, a header says whether its event is private. From 3, a reply keeps the order of its parts
and may be cut short, and a run may be redone. From 4, every event of a run names it, and an event
may carry the room's status. Earlier records stay as they were."""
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
_TOUCHED = "was deleted, replaced or changed by another program"
_UNREADABLE = (sqlite3.Error, IndexError, TypeError)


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


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """For the writes that come before there is a room to stop."""
    try:
        yield
    except sqlite3.Error as error:
        raise Internal(
            f"{path} cannot be written ({error}). Free space, and try again.", reason="log_failed"
        ) from None


class Log:
    """A room's log, open for appending by the one process that holds the room."""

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

    def __init__(
        self, path: Path, identity: RoomIdentity, verify: Callable[[], Head] | None = None
    ) -> None:
        """Verify the log first. What it holds now is what later reads are checked against.

        `verify` reads the files anew and proves them whole. Without it, a changed time is damage.
        """
        self._verify = verify
        self._damage_listeners: list[Callable[[Malformed], None]] = []
        self.path = path
        self.identity = identity
        self._damaged = False
        with writing(path), ExitStack() as on_failure:
            self._db = on_failure.enter_context(closing(sqlite3.connect(path)))
            self._db.execute("PRAGMA synchronous = FULL")
            # In KiB. A log is appended to and read in order, so more would only take memory.
            self._db.execute("PRAGMA cache_size = -256")
            if self._db.execute("PRAGMA user_version").fetchone()[0] < FORMAT:
                self._db.execute(f"PRAGMA user_version = {FORMAT}")
            self.head = Head(*self._db.execute("SELECT seq, hash FROM head").fetchone())
            # Python's hash is 64 bits of SipHash: enough to tell damage, at a tenth of the cost
            # of following the chain for every page of history.
            bodies = self._db.execute("SELECT body FROM records ORDER BY seq")
            self._hashes = array("q", (hash(body) for (body,) in bodies))
            # The last connection to close copies the write-ahead log into the file, unless it can
            # only read. This one is there to be the last, if the files must stay as they are.
            self._reader = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
            on_failure.callback(self._reader.close)
            self._reader.execute("PRAGMA user_version").fetchall()
            self._guard = FileGuard(path, self.head.seq)
            on_failure.pop_all()

    def on_damage(self, listener: Callable[[Malformed], None]) -> None:
        self._damage_listeners.append(listener)

    def close(self) -> None:
        sound = self._is_unchanged() and not self._damaged
        # A write-ahead log that was deleted is still open here, so nothing in it need be lost.
        if sound or self._guard.lost_only_the_wal():
            self._reader.close()
        self._db.close()
        self._reader.close()
        self._guard.release(in_good_order=sound)

    def append(self, events: Sequence[Event], cause: bytes | None = None) -> None:
        """Number the events and store them. On return all are on disk; on an error none is."""
        head, rows, cause = self.head, [], cause and self._keyed(cause)
        for event in events:
            event.seq = head.seq + 1
            salt, body = secrets.token_bytes(16), event.SerializeToString()
            header = header_of(event, digest(salt + body), head, cause).SerializeToString()
            head = Head(event.seq, digest(header))
            rows.append((event.seq, header, salt, body, cause))
        signature = self.identity.sign(LOG_HEAD, bytes(head))
        if not self._is_unchanged():
            raise self._damage(_TOUCHED)
        try:
            with self._db:
                self._db.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?)", rows)
                self._db.execute(
                    "UPDATE head SET seq = ?, hash = ?, signature = ?",
                    (head.seq, head.hash, signature),
                )
        except sqlite3.OperationalError:
            # The part that did reach the disk is our own doing.
            self._guard.committed(self.head.seq)
            raise
        except sqlite3.Error as error:
            raise self._damage(f"is damaged ({error})") from None
        if not self._guard.committed(head.seq):
            raise self._damage(_TOUCHED)
        self._hashes.extend([hash(row[3]) for row in rows])
        self.head = head

    def after(self, seq: int) -> Iterator[Event]:
        return map(Event.FromString, self.bodies_after(seq))

    def bodies_after(self, seq: int) -> Generator[bytes, None, None]:
        query, hashes = "SELECT body FROM records WHERE seq > ? ORDER BY seq", self._hashes
        try:
            with closing(self._db.execute(query, (seq,))) as rows:
                for (body,) in rows:
                    if hash(body) != hashes[seq]:
                        break
                    yield body
                    seq += 1
        except _UNREADABLE:
            pass
        if seq < self.head.seq:
            raise self._damage(f"is damaged at record {seq + 1}")

    def caused_by(self, cause: bytes) -> list[Event]:
        # Format 1 stored a cause as it was.
        query = "SELECT seq, body FROM records WHERE cause IN (?, ?) ORDER BY seq"
        try:
            rows = self._db.execute(query, (self._keyed(cause), cause)).fetchall()
            if all(hash(body) == self._hashes[seq - 1] for seq, body in rows):
                return [Event.FromString(body) for _, body in rows]
        except _UNREADABLE:
            pass
        raise self._damage("is damaged")

    def _is_unchanged(self) -> bool:
        """Whether the files hold what was written. A new time alone, as by `touch`, is no harm."""
        if self._verify and self._guard.only_times_changed():
            with suppress(MoothallError, sqlite3.Error):
                if self._verify() == self.head:
                    # No read checks the write-ahead log's own headers, so it is started afresh.
                    self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")
                    self._guard.committed(self.head.seq)
        return self._guard.is_untouched()

    def _keyed(self, cause: bytes) -> bytes:
        """A cause is a hash of the request, and a withheld record's header is exported."""
        return self.identity.derive(f"cause {cause.hex()}")

    def _damage(self, how: str) -> Malformed:
        self._damaged = True
        error = Malformed(
            f"The room's log {how}, so the room has stopped. The host can check it with "
            f"`moothall audit verify {self.identity.room}`.",
            reason="damaged_log",
        )
        for listener in self._damage_listeners:
            listener(error)
        return error
