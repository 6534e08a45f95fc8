"""A pass: `mhp1.BASE64URL(the room's signing key, a secret, kind, end, the room's signature)`.

The signature lets a gateway refuse a false one without asking any room, so that a stranger's try
tells them nothing of which rooms exist.
"""

import hashlib
import struct
from dataclasses import dataclass, field

from moothall import base64url
from moothall.errors import Unauthenticated
from moothall.link import short_name
from moothall.sealed.identity import PASS, RoomIdentity, is_signed, room_id
from moothall.v1.task_pb2 import KIND_AGENT, KIND_IMPORT, Kind

AGENT_ROLE = "agent"
IMPORTER_ROLE = "importer"
ROLE_OF_KIND = {KIND_AGENT: AGENT_ROLE, KIND_IMPORT: IMPORTER_ROLE}

_PREFIX = "mhp1."
_BODY = struct.Struct(">32s16sBQ")
_SIGNATURE_BYTES = 64
_MAX_CHARACTERS = 200
_YEAR_10000 = 253_402_300_800
"""Anyone can sign a pass, with an end that no timestamp can hold."""


def bad_pass() -> Unauthenticated:
    return Unauthenticated(
        "The pass is wrong, expired or revoked. Ask the room's host for a new one.",
        reason="bad_pass",
    )


@dataclass(frozen=True)
class Pass:
    """A token, signed by a room, that lets one outside agent or chat service in."""

    token: str = field(repr=False)
    room: str
    role: str
    expires_at: int
    _secret: bytes = field(repr=False)

    @classmethod
    def issue(cls, identity: RoomIdentity, pass_id: str, kind: Kind, expires_at: int) -> "Pass":
        """The same arguments give the same pass, so the host stores no secret for it."""
        secret = identity.derive(f"pass {pass_id}")[:16]
        body = _BODY.pack(identity.keys.signing_key, secret, kind, expires_at)
        encoded = base64url.encode(body + identity.sign(PASS, body))
        return cls(_PREFIX + encoded, identity.room, ROLE_OF_KIND[kind], expires_at, secret)

    @classmethod
    def read(cls, token: str, now: float) -> "Pass":
        """Check a pass's signature and expiry. Only its room knows whether it is revoked."""
        try:
            raw = base64url.decode(token[:_MAX_CHARACTERS].removeprefix(_PREFIX))
            body, signature = raw[:-_SIGNATURE_BYTES], raw[-_SIGNATURE_BYTES:]
            key, secret, kind, expires_at = _BODY.unpack(body)
            role = ROLE_OF_KIND[kind]
        except (ValueError, KeyError, struct.error):
            raise bad_pass() from None
        if not (token.startswith(_PREFIX) and is_signed(key, PASS, body, signature)):
            raise bad_pass()
        if not now < expires_at < _YEAR_10000:
            raise bad_pass()
        return cls(token, room_id(key), role, expires_at, secret)

    @property
    def noise_secret(self) -> bytes:
        return self._hashed("noise key")

    @property
    def handle(self) -> str:
        """Stands for the pass in its URL, and in limits and logs. It tells nothing of the room."""
        return short_name(self._hashed("handle"))

    def url(self, gateway: str) -> str:
        is_agents = self.role == AGENT_ROLE
        return f"{gateway}/a2a/{self.handle}" if is_agents else f"{gateway}/mcp/{self.token}"

    def _hashed(self, use: str) -> bytes:
        # The room is part of it, so that nobody can mint a pass with another's handle.
        return hashlib.sha256(f"moothall/1 pass {use} {self.room}".encode() + self._secret).digest()
