"""Host, seat and directory tokens, and what teams and agents sign."""

from contextlib import suppress
from datetime import UTC, datetime

from google.protobuf.message import Message

from bench.fuzz.check import Check, encoded, joined, parts, text_of
from bench.fuzz.shapes import RESHAPE, shaped
from bench.fuzz.stand import IDENTITY, NOW, issue, tokens_for
from moothall import signatures
from moothall.checkpoint.caller import bearer_token
from moothall.errors import Denied, Malformed, Unauthenticated
from moothall.team.keys import Key
from moothall.team.trust import Channel, ProofReader, read_roster
from moothall.transport.pipe import M, decode
from moothall.v1.task_pb2 import AgentSignature, AgentStatement, SendTaskRequest
from moothall.v1.team_pb2 import Certificate, Proof, Roster, Signed, Statement

# They share their keys, as services that share a home do.
_ROOM, _RELAY, _DIRECTORY = map(tokens_for, (IDENTITY.room, "relay", "directory"))
_KEY, _HANDSHAKE = b"k" * 32, b"h" * 32
_SHOWN = [(b"", b""), (_KEY, b""), (_KEY, _HANDSHAKE), (b"x" * 32, _HANDSHAKE)]
# Each token, with whom it names, who may open it, and on which connections.
_ISSUED = {
    issue(_ROOM, "host", "host"): ("host", _ROOM, _SHOWN[:1]),
    issue(_ROOM, "m1", "viewer", key=_KEY): ("m1", _ROOM, _SHOWN[1:3]),
    issue(_ROOM, "m2", "viewer", key=_KEY, handshake=_HANDSHAKE): ("m2", _ROOM, _SHOWN[2:3]),
    issue(_ROOM, "m3", "viewer", lifetime=0): ("m3", _ROOM, []),
    issue(_RELAY, "laptop", "host", oldest=True): ("laptop", _RELAY, _SHOWN[:1]),
    issue(_DIRECTORY, "a1", "admin"): ("a1", _DIRECTORY, _SHOWN[:1]),
}

_TEAM, _DEVICE, _STRANGER = (Key(bytes([n]) * 48) for n in (1, 2, 3))
_AT, _END = (datetime.fromtimestamp(NOW + n, UTC) for n in (0, 60))
_CHANNEL = Channel(IDENTITY.room, "https://relay.example.com", _HANDSHAKE)
_CERTIFICATE = Certificate(
    team=_TEAM.fingerprint, name="member", device_key=_DEVICE.public, expires_at=_END
)
_STATEMENT = Statement(purpose="join.knock", at=_AT, nonce=b"n" * 16, **vars(_CHANNEL))
_ROSTER = Roster(team=_TEAM.fingerprint, issued_at=_AT, members=[Roster.Member(name="member")])
_TASK = SendTaskRequest(message_id="m1", context_id="c1", text="hello")
_SIGNATURE = signatures.sign(_DEVICE, _TASK, "recipient", ["mark"], NOW)


def token(data: bytes) -> None:
    """It opens only as it was issued, for its audience, on its connection and in its time."""
    text = bearer_token(text_of(data))
    subject, audience, connections = _ISSUED.get(text, ("", None, []))
    for tokens in (_ROOM, _RELAY, _DIRECTORY):
        for shown in _SHOWN:
            try:
                opened = tokens.open(text, *shown).subject
            except Unauthenticated:
                opened = None
            assert opened == (subject if tokens is audience and shown in connections else None)


def forged_proof(data: bytes) -> None:
    """With no key of the team's, nothing passes but what was signed."""
    with suppress(Malformed, Unauthenticated):
        proof = _read(Proof, data)
        ProofReader(_TEAM.public).read(proof, "join.knock", _CHANNEL, NOW)
        assert proof.certificate.message == _CERTIFICATE.SerializeToString()
        assert proof.statement.message == _STATEMENT.SerializeToString()
    with suppress(Malformed, Denied):
        assert read_roster(_TEAM.public, _read(Signed, data), NOW) == _ROSTER


def signed_proof(data: bytes) -> None:
    """A directory and a member can sign anything. It passes only here, now and once."""
    first, second = parts(data, 2)
    with suppress(Malformed, Unauthenticated):
        certificate, said = _read(Certificate, first), _read(Statement, second)
        proof = Proof(certificate=_TEAM.sign(certificate), statement=_DEVICE.sign(said))
        reader = ProofReader(_TEAM.public)
        mate = reader.read(proof, "join.knock", _CHANNEL, NOW)
        assert (mate.team, mate.device) == (_TEAM.fingerprint, _DEVICE.fingerprint)
        assert mate.name.isascii() and mate.name.isprintable() and " " not in mate.name
        assert (said.purpose, Channel(said.room, said.relay, said.handshake)) == (
            "join.knock",
            _CHANNEL,
        )
        assert abs(said.at.seconds - NOW) <= 120 and certificate.expires_at.seconds > NOW
        reader.read(proof, "join.knock", _CHANNEL, NOW)
        raise AssertionError("a proof passed twice")


def signed_message(data: bytes) -> None:
    """Whatever a directory says in a roster, or an outside agent of its message."""
    with suppress(Malformed, Denied, Unauthenticated):
        roster = read_roster(_TEAM.public, _TEAM.sign(_read(Roster, data)), NOW)
        assert roster.team == _TEAM.fingerprint and abs(roster.issued_at.seconds - NOW) <= 120
    with suppress(Malformed, Denied):
        signed = _DEVICE.sign(_read(AgentStatement, data))
        task = SendTaskRequest(signature=AgentSignature(key=_DEVICE.public, statement=signed))
        task.MergeFrom(_TASK)
        said = signatures.check(task, "recipient", NOW)
        assert said.content == decode(AgentStatement, _SIGNATURE.statement.message).content
        assert (said.recipient, said.message_id, said.context_id) == ("recipient", "m1", "c1")
        assert abs(said.at.seconds - NOW) <= 120 and said.hops == len(said.via) > 0


def _read(kind: type[M], part: bytes) -> M:
    return decode(kind, shaped(kind, part))


def _wire(*messages: Message) -> list[bytes]:
    return [each.SerializeToString() + RESHAPE for each in messages]


_OWNERS = Certificate(
    team=_TEAM.fingerprint, name="owner", device_key=_DEVICE.public, expires_at=_END
)
_MINE, _THEIRS = _TEAM.sign(_CERTIFICATE), _DEVICE.sign(_OWNERS)
CHECKS = [
    Check(token, encoded(f"Bearer {each}" for each in _ISSUED)),
    Check(
        forged_proof,
        _wire(
            Proof(certificate=_THEIRS, statement=_DEVICE.sign(_STATEMENT)),
            Proof(certificate=_MINE, statement=_DEVICE.sign(_STATEMENT)),
            Proof(certificate=_MINE, statement=_STRANGER.sign(Statement(purpose="join.knock"))),
            _TEAM.sign(_ROSTER),
            _STRANGER.sign(Roster(team=_TEAM.fingerprint, issued_at=_AT)),
        ),
    ),
    Check(signed_proof, [joined(*_wire(_CERTIFICATE, _STATEMENT))]),
    Check(signed_message, [*_wire(_ROSTER), _SIGNATURE.statement.message + RESHAPE]),
]
WORDS = [*encoded(["mh1.", "old.", "new.", "bearer ", *"=+/.-_ "]), b"\xff" * 9 + b"\1"]
