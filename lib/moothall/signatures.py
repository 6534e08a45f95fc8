"""Signed messages between agents. A2A carries the signature in a message's metadata."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime

from moothall.errors import Denied
from moothall.team.keys import Key, verified
from moothall.team.trust import SKEW_SECONDS
from moothall.v1.task_pb2 import AgentSignature, AgentStatement, SendTaskRequest

EXTENSION = "urn:moothall:signature:1"
"""The A2A extension, and the metadata key. The value is an `AgentSignature` in base64."""
_NONCE_BYTES = 16


def sign(
    key: Key, message: SendTaskRequest, recipient: str, via: Sequence[str], now: float
) -> AgentSignature:
    """`via` has a mark for each room that the work has come through, the sender's last."""
    statement = AgentStatement(
        content=_digest(message.text),
        recipient=recipient,
        message_id=message.message_id,
        context_id=message.context_id,
        at=datetime.fromtimestamp(now, UTC),
        nonce=secrets.token_bytes(_NONCE_BYTES),
        hops=len(via),
        via=via,
    )
    return AgentSignature(key=key.public, statement=key.sign(statement))


def check(message: SendTaskRequest, recipient: str, now: float) -> AgentStatement:
    """Verify a message's signature. The caller must check that its nonce is new."""
    said = verified(AgentStatement, message.signature.statement, message.signature.key)
    if said is None or len(said.nonce) != _NONCE_BYTES:
        raise bad_signature("does not hold")
    signed_for = said.content, said.message_id, said.context_id
    if signed_for != (_digest(message.text), message.message_id, message.context_id):
        raise bad_signature("is for another message")
    if said.recipient != recipient:
        raise bad_signature("is for another recipient")
    if abs(said.at.seconds - now) > SKEW_SECONDS:
        raise bad_signature("is stale, or a clock is wrong")
    if not (said.hops == len(said.via) > 0 and all(0 < len(each) <= 64 for each in said.via)):
        raise bad_signature("needs one mark in `via` for each hop")
    return said


def bad_signature(problem: str) -> Denied:
    return Denied(f"The signature {problem}. Sign the message anew.", reason="bad_signature")


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
