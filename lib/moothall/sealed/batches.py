"""Events for everyone: encrypted once under the epoch key, and signed by the host."""

import secrets
from hashlib import sha256

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from moothall.sealed import tampered
from moothall.sealed.identity import BATCH, RoomIdentity, is_signed
from moothall.transport.pipe import decode
from moothall.v1.sealed_pb2 import Batch, Epoch, SealedBatch


def _nonce(counter: int) -> bytes:
    return counter.to_bytes(12, "big")


def _signed_part(epoch: Epoch, counter: int, ciphertext: bytes) -> bytes:
    # Ed25519 would read it all with SHA-512. Most processors do SHA-256 several times as fast.
    return epoch.id + _nonce(counter) + sha256(ciphertext).digest()


class BatchSealer:
    """Encrypts and signs each batch of events once, for all guests."""

    def __init__(self, identity: RoomIdentity) -> None:
        self._identity = identity
        self.epoch = Epoch()
        """What a guest needs to open the next batch and those after it."""
        self.rekey()

    def rekey(self) -> None:
        self.epoch = Epoch(
            id=secrets.token_bytes(16), key=secrets.token_bytes(32), counter=self.epoch.counter
        )

    def seal(self, batch: Batch) -> bytes:
        self.epoch.counter += 1
        counter = self.epoch.counter
        cipher = ChaCha20Poly1305(self.epoch.key)
        ciphertext = cipher.encrypt(_nonce(counter), batch.SerializeToString(), None)
        signature = self._identity.sign(BATCH, _signed_part(self.epoch, counter, ciphertext))
        sealed = SealedBatch(counter=counter, ciphertext=ciphertext, signature=signature)
        return sealed.SerializeToString()


class BatchOpener:
    """Opens the batches of one epoch, each once and in order."""

    def __init__(self, signing_key: bytes, epoch: Epoch) -> None:
        self.counter = epoch.counter
        self._signing_key = signing_key
        self._epoch = epoch

    def open(self, frame: bytes) -> Batch:
        sealed = decode(SealedBatch, frame)
        # Every guest holds the epoch key, so only the signature shows that the host wrote this.
        signed = _signed_part(self._epoch, sealed.counter, sealed.ciphertext)
        if not is_signed(self._signing_key, BATCH, signed, sealed.signature):
            raise tampered("A batch of events was not signed by the host")
        if sealed.counter != self.counter + 1:
            raise tampered("A batch of events was repeated, dropped or out of order")
        try:
            cipher = ChaCha20Poly1305(self._epoch.key)
            plain = cipher.decrypt(_nonce(sealed.counter), sealed.ciphertext, None)
        except (InvalidTag, ValueError):
            raise tampered("A batch of events does not open") from None
        self.counter = sealed.counter
        return decode(Batch, plain)
