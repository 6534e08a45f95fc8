"""Reads a log while proving that it is whole. It needs the room's id and no secret."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from google.protobuf.message import DecodeError

from moothall.errors import Conflict, Internal, Invalid, Malformed
from moothall.sealed.identity import LOG_HEAD, is_signed, room_id
from moothall.v1.events_pb2 import Event
from moothall.v1.log_pb2 import RecordHeader
from moothall_hostd.storage.file_guard import last_stored
from moothall_hostd.storage.log import FORMAT, Head, digest, header_of

_NO_FAULT_OF_THE_LOG = ("SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_FULL")


def parse_head(text: str) -> Head:
    seq, _, hashed = text.strip().partition(":")
    try:
        head = Head(int(seq), bytes.fromhex(hashed))
        if head.seq >= 0 and len(head.hash) == 32:
            return head
    except ValueError:
        pass
    raise Invalid("A head is SEQ:HASH, whole, as `moothall audit verify` prints it.")


@dataclass(frozen=True)
class SignedHead:
    """A log's head, with the room's signature over it."""

    head: Head
    signing_key: bytes
    signature: bytes

    def is_of(self, room: str) -> bool:
        key = self.signing_key
        return room_id(key) == room and is_signed(key, LOG_HEAD, bytes(self.head), self.signature)


@dataclass(frozen=True)
class LogEntry:
    """One record of a log, as it is stored and as an event."""

    header: bytes
    salt: bytes
    body: bytes
    event: Event


class LogReader(Protocol):
    """Reads the records of a log, or of the part of one that is undamaged."""

    room: str
    head: Head

    def records(self) -> Iterator[LogEntry]: ...


class Chain:
    """Checks records one by one, wherever they are kept. None is proved until `end` returns."""

    def __init__(self, room: str, signed: SignedHead | None, seen: Head | None = None) -> None:
        """`seen` is a head noted earlier, which the log must still hold."""
        if signed and not signed.is_of(room):
            raise damaged("its head is not signed by this room's key")
        self.head = Head.of_empty_log(room)
        self._signed = signed.head if signed else self.head
        self._sought = None if seen == self.head else seen

    def add(self, header: bytes, salt: bytes, body: bytes, cause: bytes | None) -> LogEntry:
        try:
            event = Event.FromString(body)
            expected = header_of(event, digest(salt + body), self.head, cause)
            said = RecordHeader.FromString(header)
            if not said.HasField("private"):
                expected.ClearField("private")
            sound = len(salt) == 16 and said == expected
        except (DecodeError, TypeError):
            sound = False
        self._advance(header, sound)
        return LogEntry(header, salt, body, event)

    def add_without_body(self, header: bytes) -> None:
        said = RecordHeader.FromString(header)
        self._advance(header, (said.seq, said.previous) == (self.head.seq + 1, self.head.hash))

    def end(self) -> Head:
        head, signed = self.head, self._signed
        if head != signed:
            raise damaged(f"its {head.seq} records do not lead to its signed head, at {signed.seq}")
        if self._sought:
            raise damaged(
                "it does not hold the head that you gave, so it was cut short or replaced"
            )
        return head

    def _advance(self, header: bytes, sound: bool) -> None:
        if not sound:
            raise damaged(f"record {self.head.seq + 1} was altered or moved")
        self.head = Head(self.head.seq + 1, digest(header))
        if self.head == self._sought:
            self._sought = None


class Snapshot:
    """A log as it was at one moment, though its room may be running."""

    def __init__(self, path: Path, room: str, seen: Head | None = None) -> None:
        self.room = room
        self._seen = seen
        # Read first, since a room that is running adds to both.
        stored = last_stored(path)
        with self._reading(), ExitStack() as on_failure:
            self._db = connect_to_read(path)
            on_failure.callback(self.close)
            ((seq, hashed, key, signature),) = self._db.execute(
                "SELECT seq, hash, signing_key, signature FROM head"
            )
            if type(seq) is not int:
                raise damaged("its head has no number")
            self.head = Head(seq, hashed)
            self.signed = SignedHead(self.head, key, signature)
            if seq < stored:
                raise damaged(f"it ends at record {seq}, though {stored} were stored")
            on_failure.pop_all()

    def close(self) -> None:
        self._db.close()

    def records(self) -> Iterator[LogEntry]:
        """Raises at the first fault, which can be after the last record."""
        with self._reading():
            chain = Chain(self.room, self.signed, self._seen)
            query = "SELECT seq, header, salt, body, cause FROM records ORDER BY seq"
            for seq, *stored in self._db.execute(query):
                if seq != chain.head.seq + 1:
                    raise damaged(f"record {chain.head.seq + 1} is missing")
                yield chain.add(*stored)
            chain.end()

    def check(self) -> None:
        for _ in self.records():
            pass

    def check_pages(self) -> None:
        """Sound records can lie beside a damaged index, which would let a retry act twice."""
        with self._reading():
            if self._db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise damaged("SQLite finds a fault in its pages")

    def last_header(self) -> RecordHeader | None:
        """Checked against the head, without reading the records before it."""
        if not self.signed.head.seq:
            return None
        with self._reading():
            row = self._db.execute("SELECT header FROM records ORDER BY seq DESC").fetchone()
            if not row or digest(row[0]) != self.signed.head.hash:
                raise damaged("its last record is not the one that its head names")
            return RecordHeader.FromString(row[0])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            try:
                yield
            except (sqlite3.Error, DecodeError, TypeError, ValueError, OverflowError) as error:
                raise damaged(f"it cannot be read ({error})") from None
        except Malformed as error:
            raise Malformed(
                f"{error.message} Or carry on from what comes before the damage, with "
                f"`moothall rooms fork {self.room} --salvage`.",
                reason=error.reason,
            ) from None


def verify(
    path: Path, room: str, seen: Head | None = None, each: Callable[[Event], None] | None = None
) -> Head:
    """The log's signed head. `seen` is one noted earlier, which the log must still hold."""
    with closing(Snapshot(path, room, seen)) as log:
        for record in log.records():
            if each:
                each(record.event)
        log.check_pages()
        return log.head


def connect_to_read(path: Path, *, with_wal: bool = True, cut: bool = False) -> sqlite3.Connection:
    """A transaction that changes neither of the log's files. With `cut`, pages may be missing."""
    # Beside an empty file, SQLite would delete the write-ahead log.
    if not path.is_file() or not path.stat().st_size:
        raise damaged("its file is missing or empty")
    # A reader wants a file of shared memory, which a full or read-only disk cannot give it.
    ways = ["mode=ro", "mode=ro&readonly_shm=1"] if with_wal else []
    if not (with_wal and Path(f"{path}-wal").exists()):
        ways.append("immutable=1")
    for way in ways:
        try:
            return _begin(path, way, cut=cut)
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(_NO_FAULT_OF_THE_LOG):
                raise
            failure = error
    raise Internal(f"{path} cannot be opened ({failure}). Check its disk and its permissions.")


def _begin(path: Path, way: str, *, cut: bool) -> sqlite3.Connection:
    with ExitStack() as on_failure:
        db = on_failure.enter_context(closing(sqlite3.connect(f"{path.as_uri()}?{way}", uri=True)))
        # With this on, SQLite reads a file that is shorter than its header says.
        db.execute(f"PRAGMA writable_schema = {cut:d}")
        db.execute("BEGIN")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise Conflict(f"{path} is in format {version}. Upgrade Moothall to read it.")
        on_failure.pop_all()
    return db


def damaged(how: str) -> Malformed:
    return Malformed(f"The log is not whole: {how}. Restore it from a copy.", reason="damaged_log")
