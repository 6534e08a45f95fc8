"""A room's keys, and how anyone checks them against its id."""

import hashlib
import secrets

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from nacl.exceptions import CryptoError
from nacl.signing import VerifyKey

from moothall.link import short_name
from moothall.sealed import tampered
from moothall.v1.relay_pb2 import RoomKeys

# One key signs for several purposes. The prefix keeps a signature from serving for another, which
# matters most where the relay chooses what is signed.
NOISE_KEY = b"moothall/1 noise key\0"
RELAY_CLAIM = b"moothall/1 relay claim\0"
BATCH = b"moothall/1 batch\0"
LOG_HEAD = b"moothall/1 log head\0"
PASS = b"moothall/1 pass\0"
LISTING_CLAIM = b"moothall/1 listing claim\0"


def room_id(signing_key: bytes) -> str:
    return short_name(hashlib.sha256(signing_key).digest())


def derive_key(secret: bytes, use: str) -> bytes:
    return HKDF(hashes.SHA256(), 32, None, f"moothall/1 {use}".encode()).derive(secret)


def is_signed(signing_key: bytes, purpose: bytes, data: bytes, signature: bytes) -> bool:
    # Each guest does this for each batch, and libsodium takes half of OpenSSL's time.
    try:
        VerifyKey(signing_key).verify(purpose + data, signature)
    except CryptoError:
        return False
    return True


def check_keys(keys: RoomKeys, room: str) -> None:
    signed = is_signed(keys.signing_key, NOISE_KEY, keys.noise_key, keys.signature)
    if not signed or room_id(keys.signing_key) != room:
        raise tampered("The keys that were offered are not this room's")


class RoomIdentity:
    """The host's private keys and invite codes, all derived from one secret."""

    def __init__(self, secret: bytes | None = None) -> None:
        self.secret = secret or secrets.token_bytes(32)
        self.noise_secret = self.derive("noise key")
        self._signer = Ed25519PrivateKey.from_private_bytes(self.derive("signing key"))
        noise_key = X25519PrivateKey.from_private_bytes(self.noise_secret).public_key()
        self.keys = RoomKeys(
            signing_key=self._signer.public_key().public_bytes_raw(),
            noise_key=noise_key.public_bytes_raw(),
            signature=self.sign(NOISE_KEY, noise_key.public_bytes_raw()),
        )
        self.room = room_id(self.keys.signing_key)

    def sign(self, purpose: bytes, data: bytes) -> bytes:
        return self._signer.sign(purpose + data)

    def invite_code(self, which: int | str) -> str:
        """For a generation of the room's link, or for the id of a one-time invite."""
        return short_name(self.derive(f"invite {which}"))

    def derive(self, use: str) -> bytes:
        return derive_key(self.secret, use)
