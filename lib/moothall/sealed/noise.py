"""Noise XK between one guest and the host. The only module that knows the Noise library."""

from collections.abc import Iterator

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from noise.connection import Keypair, NoiseConnection
from noise.exceptions import NoiseInvalidMessage, NoiseValueError

from moothall.errors import Restricted
from moothall.sealed import tampered

_PROTOCOL = b"Noise_XK_25519_ChaChaPoly_SHA256"
# Noise's limit, less its tag and our byte that says whether more of the message follows.
_PIECE_BYTES = 65535 - 16 - 1
_FROM_GUEST_BYTES = 256 << 10
_FROM_HOST_BYTES = 4 << 20


def public_key(secret: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()


class Noise:
    """One end of a Noise XK session: the handshake, and then encrypted messages."""

    def __init__(self, room: str, secret: bytes, host_key: bytes | None = None) -> None:
        """A guest's end if it is given the host's public key, and otherwise the host's."""
        self._noise = NoiseConnection.from_name(_PROTOCOL)
        self._noise.set_prologue(f"moothall/1 {room}".encode())
        self._noise.set_keypair_from_private_bytes(Keypair.STATIC, secret)
        if host_key:
            self._noise.set_as_initiator()
            self._noise.set_keypair_from_public_bytes(Keypair.REMOTE_STATIC, host_key)
        else:
            self._noise.set_as_responder()
        self._noise.start_handshake()
        # The library drops this, and the peer's key with it, when the handshake ends.
        self._handshake = self._noise.noise_protocol.handshake_state
        self._limit = _FROM_HOST_BYTES if host_key else _FROM_GUEST_BYTES
        self._pieces = bytearray()

    @property
    def established(self) -> bool:
        return bool(self._noise.handshake_finished)

    @property
    def peer_key(self) -> bytes:
        """The other end's public key, once it has proved to hold it."""
        return bytes(self._handshake.rs.public_bytes) if self.established else b""

    @property
    def hash(self) -> bytes:
        """The handshake's hash, once it is done. What is signed over it serves here alone."""
        return bytes(self._noise.get_handshake_hash()) if self.established else b""

    def handshake(self, frame: bytes | None = None) -> bytes:
        """Take the other end's frame (none for a guest's first move) and give ours, if any."""
        try:
            if frame is not None:
                self._noise.read_message(frame)
            return b"" if self.established else bytes(self._noise.write_message())
        except (InvalidTag, NoiseInvalidMessage, NoiseValueError, ValueError):
            raise tampered("The handshake failed") from None

    def seal(self, message: bytes) -> Iterator[bytes]:
        for start in range(0, len(message) or 1, _PIECE_BYTES):
            end = start + _PIECE_BYTES
            yield self._noise.encrypt(bytes([end < len(message)]) + message[start:end])

    def open(self, frame: bytes) -> bytes | None:
        """The message that this frame completes, or None if more of it is to come."""
        try:
            piece = self._noise.decrypt(frame)
        except NoiseInvalidMessage:
            raise tampered("A frame was altered, repeated or out of order") from None
        self._pieces += piece[1:]
        if len(self._pieces) > self._limit:
            raise Restricted(
                f"A message holds at most {self._limit:,} bytes. Send less.", reason="too_large"
            )
        if piece[:1] == b"\x01":
            return None
        message, self._pieces = bytes(self._pieces), bytearray()
        return message
