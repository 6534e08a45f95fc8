"""ECDSA P-384 keys, as teams and devices have them."""

import hashlib

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf.message import DecodeError, Message

from moothall.link import short_name
from moothall.sealed.identity import derive_key
from moothall.transport.pipe import M
from moothall.v1.team_pb2 import Signed

_CURVE = ec.SECP384R1()
_ECDSA = ec.ECDSA(hashes.SHA384())


def fingerprint(public_key: bytes) -> str:
    return short_name(hashlib.sha256(public_key).digest())


def is_key(public_key: bytes) -> bool:
    try:
        ec.EllipticCurvePublicKey.from_encoded_point(_CURVE, public_key)
    except ValueError:
        return False
    return True


def verified(kind: type[M], signed: Signed, public_key: bytes) -> M | None:
    """The message, if that key signed it as one of this kind."""
    try:
        signer = ec.EllipticCurvePublicKey.from_encoded_point(_CURVE, public_key)
        signer.verify(signed.signature, _prefix(kind) + signed.message, _ECDSA)
        return kind.FromString(signed.message)
    except (InvalidSignature, ValueError, DecodeError):
        return None


def _prefix(kind: type[Message]) -> bytes:
    """It keeps a signature of one kind of message from serving for another."""
    return f"moothall/1 {kind.DESCRIPTOR.full_name}\0".encode()


class Key:
    """A private ECDSA P-384 key."""

    def __init__(self, secret: bytes | None = None) -> None:
        """A new key, or the one with this `secret`. A damaged one raises `ValueError`."""
        self._key = (
            ec.generate_private_key(_CURVE)
            if secret is None
            else ec.derive_private_key(int.from_bytes(secret), _CURVE)
        )
        self.secret = self._key.private_numbers().private_value.to_bytes(48)
        self.public = self._key.public_key().public_bytes(
            serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint
        )
        self.fingerprint = fingerprint(self.public)

    def sign(self, message: Message) -> Signed:
        encoded = message.SerializeToString()
        signature = self._key.sign(_prefix(type(message)) + encoded, _ECDSA)
        return Signed(message=encoded, signature=signature)

    def derive(self, use: str) -> bytes:
        return derive_key(self.secret, use)
