"""What invites to an account and to a team have in common."""

import hashlib

from moothall.checkpoint.tokens import DAY
from moothall.errors import Denied

INVITE_SECONDS = 7 * DAY


def digest(code: str) -> str:
    """What is stored in place of the code."""
    return hashlib.sha256(code.strip().encode()).hexdigest()


def check_invite(expires_at: float | None, now: float, *, used: bool) -> None:
    if used:
        raise Denied("That invite has been used. Ask for a new one.", reason="invite_used")
    if expires_at is None:
        raise Denied(
            "There is no such invite. Check that it is whole, or ask for a new one.",
            reason="bad_invite",
        )
    if expires_at <= now:
        raise Denied("That invite has expired. Ask for a new one.", reason="invite_expired")
