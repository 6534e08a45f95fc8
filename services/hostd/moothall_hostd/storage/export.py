"""A log as one JSON document, which proves itself whole even with bodies withheld.

Each record is there twice: encoded, as the chain covers it, and spelled out for people and scripts.
Verifying checks the one against the other, since it is the second that gets read.
"""

import json
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError

from moothall.errors import Conflict, Malformed, NotFound
from moothall.sealed.identity import room_id
from moothall.transport.envelope import event_json
from moothall.v1.events_pb2 import Event
from moothall.v1.log_pb2 import RecordHeader
from moothall_hostd.storage.json_stream import JsonStream
from moothall_hostd.storage.log import Head
from moothall_hostd.storage.salvage import SignedPart
from moothall_hostd.storage.verify import Chain, LogEntry, SignedHead, Snapshot, damaged

FORMAT = "moothall-export"
VERSION = 5
# The record is made of these, so none is withheld, whatever its header says.
_ACCOUNTABLE = frozenset(
    {"approval.requested", "approval.decided", "tool.started", "tool.finished", "usage.counted"}
    | {"prompt.queued", "prompt.passed", "run.started", "run.finished"}
    | {"thread.started", "thread.closed", "leave.given", "leave.revoked"}
    | {"proposal.opened", "proposal.seen", "proposal.commented", "proposal.decided"}
    | {"run.changed", "run.undone", "run.redone"}
    | {"room.opened", "room.forked", "member.joined", "message.finished", "context.compacted"}
)
# A header of the log's format 1 does not say. These are the kinds that could then be private.
_ONCE_PRIVATE = (
    *("access.", "agent.", "ban.", "briefing.", "chat.", "conflict.", "import.", "invite."),
    *("join.", "role.", "rule.", "sharing."),
)


@dataclass(frozen=True)
class Proved:
    """What the verification of a log or an export has shown."""

    room: str
    head: Head
    withheld: Counter[str] | None
    """By event name. None for a room's own log."""


def export_json(log: Snapshot | SignedPart, *, include_private: bool) -> Iterator[str]:
    """The document in pieces, with a record on each line. It is all ASCII."""
    yield json.dumps(_preamble(log.signed, VERSION)).removesuffix("}") + ', "records": ['
    for place, record in enumerate(log.records()):
        # What a briefing cost is part of the room's total, and tells nothing of its words.
        is_private = record.event.only_for and record.event.WhichOneof("body") != "usage_counted"
        withhold = is_private and not include_private
        entry = _withheld(record.header) if withhold else _whole(record)
        yield (",\n" if place else "\n") + json.dumps(entry)
    yield "\n]}\n"


def verify_export(
    path: Path, seen: Head | None = None, each: Callable[[Event], None] | None = None
) -> Proved:
    """`each` gets every event that is not withheld. None is proved until this returns."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return _verify(JsonStream(file), seen, each)
    except OSError as error:
        raise NotFound(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, TypeError, LookupError, OverflowError, DecodeError) as error:
        cause = error if type(error) is ValueError else "a part is missing or of the wrong kind"
        raise Malformed(
            f"{path} is not a whole export: {cause}. `moothall audit export ROOM` makes one.",
            reason="damaged_log",
        ) from None


def _preamble(signed: SignedHead, version: int) -> dict[str, Any]:
    # The names sort before "records", so that a program that sorts them keeps them in front.
    return {
        "format": FORMAT,
        "format_version": version,
        "log": {
            "room": room_id(signed.signing_key),
            "seq": signed.head.seq,
            "hash": signed.head.hash.hex(),
            "signing_key": _encoded(signed.signing_key),
            "signature": _encoded(signed.signature),
        },
    }


def _whole(record: LogEntry) -> dict[str, Any]:
    proof = {"header": record.header, "salt": record.salt, "body": record.body}
    return (
        event_json(record.event)
        | {"only_for": list(record.event.only_for)}
        | {name: _encoded(content) for name, content in proof.items()}
    )


def _withheld(header: bytes) -> dict[str, Any]:
    """Without the salt too, since with it a guess at the body could be tested."""
    said = RecordHeader.FromString(header)
    shown = {"event": said.event, "seq": said.seq, "at": said.at.ToJsonString()}
    return shown | {"actor": said.actor, "withheld": True, "header": _encoded(header)}


def _verify(stream: JsonStream, seen: Head | None, each: Callable[[Event], None] | None) -> Proved:
    preamble: dict[str, Any] = {}
    proved = None
    for name in stream.members():
        if proved:
            raise damaged("something follows its records")
        if name == "records":
            proved = _verify_records(_signed_head(preamble), stream.items(), seen, each)
        else:
            preamble[name] = stream.value()
    if not proved:
        _signed_head(preamble)
        raise damaged("it has no records")
    return proved


def _signed_head(preamble: dict[str, Any]) -> SignedHead:
    if preamble.get("format") != FORMAT:
        raise ValueError("it does not start as one")
    if (version := preamble["format_version"]) > VERSION:
        raise Conflict(f"The export is in format {version}. Upgrade Moothall to read it.")
    log = preamble["log"]
    head = Head(int(log["seq"]), bytes.fromhex(log["hash"]))
    signed = SignedHead(head, _decoded(log["signing_key"]), _decoded(log["signature"]))
    if version not in range(1, VERSION + 1) or preamble != _preamble(signed, version):
        raise damaged("what it says of its room was altered")
    return signed


def _verify_records(
    signed: SignedHead,
    entries: Iterator[Any],
    seen: Head | None,
    each: Callable[[Event], None] | None,
) -> Proved:
    room, withheld = room_id(signed.signing_key), Counter[str]()
    chain = Chain(room, signed, seen)
    for entry in entries:
        header = _decoded(entry["header"])
        if "withheld" in entry:
            chain.add_without_body(header)
            if not _may_be_withheld(said := RecordHeader.FromString(header)):
                raise damaged(f"record {said.seq} is withheld, though everyone may see it")
            withheld[said.event] += 1
            agrees = entry == _withheld(header)
        else:
            salt, body = _decoded(entry["salt"]), _decoded(entry["body"])
            cause = RecordHeader.FromString(header).cause
            record = chain.add(header, salt, body, cause)
            if (agrees := _spells_out(entry, record)) and each:
                each(record.event)
        if not agrees:
            raise damaged(f"record {chain.head.seq} does not say what was signed")
    return Proved(room, chain.end(), withheld)


def _may_be_withheld(header: RecordHeader) -> bool:
    if header.HasField("private"):
        return header.private and header.event not in _ACCOUNTABLE
    return header.event.startswith(_ONCE_PRIVATE)


def _spells_out(entry: dict[str, Any], record: LogEntry) -> bool:
    if entry == (expected := _whole(record)):
        return True
    # An earlier Moothall did not print the empty value of a field that was added since.
    body = getattr(record.event, record.event.WhichOneof("body") or "at")
    least = expected | {"data": MessageToDict(body, preserving_proto_field_name=True)}
    if not least["thread_id"]:
        del least["thread_id"]
    return _is_within(least, entry) and _is_within(entry, expected)


def _is_within(part: object, whole: object) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(name in whole and _is_within(part[name], whole[name]) for name in part)
    if isinstance(part, list) and isinstance(whole, list):
        return len(part) == len(whole) and all(map(_is_within, part, whole))
    return part == whole


def _encoded(content: bytes) -> str:
    return b64encode(content).decode()


def _decoded(text: str) -> bytes:
    return b64decode(text, validate=True)
