"""Reads a log while proving that it is whole. It needs the room's id and no secret."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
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


def verify(
    path: Path, room: str, seen: Head | None = None, each: Callable[[Event], None] | None = None
) -> Head:
    """The log's signed head. `seen` is one noted earlier, which the log must still hold."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            db.execute("BEGIN")  # One snapshot, though the room may be running.
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise Conflict(f"{path} is in format {version}. Upgrade Moothall to read it.")
            signed = _signed_head(db, room)
            head = Head.of_empty_log(room)
            found = seen in (None, head)
            for row in db.execute(
                "SELECT seq, header, salt, body, cause FROM records ORDER BY seq"
            ):
                head, event = _check_record(head, *row)
                found = found or head == seen
                if each:
                    each(event)
    except (sqlite3.Error, TypeError, ValueError, OverflowError) as error:
        raise _damaged(f"it cannot be read ({error})") from None
    if head != signed:
        raise _damaged(f"its {head.seq} records do not lead to its signed head, at {signed.seq}")
    if not found:
        raise _damaged("it does not hold the head that you gave, so it was cut short or replaced")
    return head


def _signed_head(db: sqlite3.Connection, room: str) -> Head:
    ((seq, hashed, key, signature),) = db.execute(
        "SELECT seq, hash, signing_key, signature FROM head"
    )
    if type(seq) is not int:
        raise _damaged("its head has no number")
    head = Head(seq, hashed)
    if room_id(key) != room or not is_signed(key, LOG_HEAD, bytes(head), signature):
        raise _damaged("its head is not signed by this room's key")
    return head


def _check_record(
    previous: Head, seq: int, header: bytes, salt: bytes, body: bytes, cause: bytes | None
) -> tuple[Head, Event]:
    if seq != previous.seq + 1:
        raise _damaged(f"record {previous.seq + 1} is missing")
    try:
        event = Event.FromString(body)
        expected = header_of(event, digest(salt + body), previous, cause)
        sound = len(salt) == 16 and RecordHeader.FromString(header) == expected
    except (DecodeError, TypeError):
        sound = False
    if not sound:
        raise _damaged(f"record {seq} was altered or moved")
    return Head(seq, digest(header)), event


def _damaged(how: str) -> Malformed:
    return Malformed(f"The log is not whole: {how}. Restore it from a copy.", reason="damaged_log")
