"""Tokens sealed with AES-GCM: `mh1.KEY_ID.BASE64URL(nonce + ciphertext)`."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from moothall import base64url
from moothall.clock import Clock
from moothall.errors import Unauthenticated
from moothall.v1.token_pb2 import Claims

_FORMAT = "mh1"
_NONCE_BYTES = 12
_MAX_CHARACTERS = 1024
DAY = 24 * 60 * 60.0


@dataclass
class Keyring:
    """The keys that seal tokens, by id. The last one seals, and each opens what it sealed."""

    keys: dict[str, bytes] = field(default_factory=dict, repr=False)

    def rotate(self, keep: int) -> None:
        """Seal with a new key from now on, and keep the latest `keep` of the older ones."""
        older = list(self.keys.items())[-keep:] if keep else []
        self.keys = dict([*older, (secrets.token_hex(4), secrets.token_bytes(32))])


def expired() -> Unauthenticated:
    return Unauthenticated("The token has expired. Get a new one.", reason="token_expired")


def revoked() -> Unauthenticated:
    return Unauthenticated("The token has been revoked. Get a new one.", reason="token_revoked")


@lru_cache(maxsize=1024)
def _decrypted(secret: bytes, prefix: str, body: str) -> bytes:
    """A token comes with every call. Its key, its date and its revocation are checked each time."""
    raw = base64url.decode(body)
    return AESGCM(secret).decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], prefix.encode())


class Tokens:
    """Issues and opens the tokens of one audience: a room, or a service."""

    def __init__(self, audience: str, clock: Clock, keyring: Keyring | None = None) -> None:
        self.keyring = keyring or Keyring()
        if not self.keyring.keys:
            self.keyring.rotate(keep=0)
        self.on_expired: Callable[[], None] = lambda: None
        """Called before an expired token is refused."""
        self._audience = audience
        self._clock = clock

    def issue(
        self,
        subject: str,
        role: str,
        *,
        key: bytes = b"",
        handshake: bytes = b"",
        lifetime: float = DAY,
        oldest: bool = False,
    ) -> str:
        """With `oldest`, even a replica that has yet to get a new key can open it."""
        claims = Claims(
            token_id=secrets.token_hex(12),
            subject=subject,
            role=role,
            audience=self._audience,
            key=key,
            handshake=handshake,
            expires_at=self._clock.now() + lifetime,
        )
        key_id, secret = list(self.keyring.keys.items())[0 if oldest else -1]
        prefix, nonce = f"{_FORMAT}.{key_id}", secrets.token_bytes(_NONCE_BYTES)
        sealed = AESGCM(secret).encrypt(nonce, claims.SerializeToString(), prefix.encode())
        return f"{prefix}.{base64url.encode(nonce + sealed)}"

    def open(self, token: str, key: bytes = b"", handshake: bytes = b"") -> Claims:
        """The claims of a token that is ours, in date, and shown by the holder of its key."""
        claims = self._unseal(token[:_MAX_CHARACTERS])
        if (
            claims is None
            or (claims.audience, claims.key) != (self._audience, key)
            or claims.handshake not in (b"", handshake)
        ):
            raise Unauthenticated("The token is not valid here. Get a new one.", reason="bad_token")
        if claims.expires_at <= self._clock.now():
            self.on_expired()
            raise expired()
        return claims

    def _unseal(self, token: str) -> Claims | None:
        prefix, _, body = token.rpartition(".")
        try:
            plain = _decrypted(self.keyring.keys[prefix.removeprefix(f"{_FORMAT}.")], prefix, body)
        except (KeyError, ValueError, InvalidTag):
            return None
        return Claims.FromString(plain)
