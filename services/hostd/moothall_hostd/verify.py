"""Reads a log while proving that it is whole. It needs the room's id and no secret."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError

from moothall.errors import Conflict, Invalid, Malformed
from moothall.sealed.identity import LOG_HEAD, is_signed, room_id
from moothall.v1.events_pb2 import Event
from moothall.v1.log_pb2 import RecordHeader
from moothall_hostd.log import FORMAT, Head, digest, header_of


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
    head: Head
    signing_key: bytes
    signature: bytes


@dataclass(frozen=True)
class Record:
    header: bytes
    salt: bytes
    body: bytes
    event: Event


class Chain:
    """Checks records one by one, wherever they are kept. None is proved until `end` returns."""

    def __init__(self, room: str, signed: SignedHead, seen: Head | None = None) -> None:
        """`seen` is a head noted earlier, which the log must still hold."""
        key, signature = signed.signing_key, signed.signature
        if room_id(key) != room or not is_signed(key, LOG_HEAD, bytes(signed.head), signature):
            raise damaged("its head is not signed by this room's key")
        self.head = Head.of_empty_log(room)
        self._signed = signed.head
        self._sought = None if seen == self.head else seen

    def add(self, header: bytes, salt: bytes, body: bytes, cause: bytes | None) -> Record:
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
        return Record(header, salt, body, event)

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
        with _reading(), ExitStack() as on_failure:
            self._db = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
            on_failure.callback(self.close)
            self._db.execute("BEGIN")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise Conflict(f"{path} is in format {version}. Upgrade Moothall to read it.")
            ((seq, hashed, key, signature),) = self._db.execute(
                "SELECT seq, hash, signing_key, signature FROM head"
            )
            if type(seq) is not int:
                raise damaged("its head has no number")
            self.signed = SignedHead(Head(seq, hashed), key, signature)
            on_failure.pop_all()

    def close(self) -> None:
        self._db.close()

    def records(self) -> Iterator[Record]:
        """Raises at the first fault, which can be after the last record."""
        with _reading():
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

    def last_header(self) -> RecordHeader | None:
        """Checked against the head, without reading the records before it."""
        if not self.signed.head.seq:
            return None
        with _reading():
            row = self._db.execute("SELECT header FROM records ORDER BY seq DESC").fetchone()
            if not row or digest(row[0]) != self.signed.head.hash:
                raise damaged("its last record is not the one that its head names")
            return RecordHeader.FromString(row[0])


def verify(
    path: Path, room: str, seen: Head | None = None, each: Callable[[Event], None] | None = None
) -> Head:
    """The log's signed head. `seen` is one noted earlier, which the log must still hold."""
    with closing(Snapshot(path, room, seen)) as log:
        for record in log.records():
            if each:
                each(record.event)
        return log.signed.head


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, DecodeError, TypeError, ValueError, OverflowError) as error:
        raise damaged(f"it cannot be read ({error})") from None


def damaged(how: str) -> Malformed:
    return Malformed(f"The log is not whole: {how}. Restore it from a copy.", reason="damaged_log")
