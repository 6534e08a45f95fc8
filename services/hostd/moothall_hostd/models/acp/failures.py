"""Puts into words why an agent's turn did not complete."""

import re

from acp import RequestError

from moothall.errors import Denied, Internal, MoothallError, Restricted, Unauthenticated
from moothall_hostd.models.acp.kinds import Kind
from moothall_hostd.models.model import OVERFLOW, excerpt

_AUTH_REQUIRED = -32000
_NO_LOGIN = re.compile(r"\b401\b|authenticat|api.key|logged in|/login", re.IGNORECASE)
_TOO_LONG = re.compile(r"prompt is too long|context.?(length|window|overflow)", re.IGNORECASE)


def stopped_early(kind: Kind, stop_reason: object) -> MoothallError:
    """For any ACP stop reason but `end_turn`."""
    name = kind.name
    match stop_reason:
        case "refusal":
            return Denied(f"{name}'s model refused to go on. Reword the prompt.", reason="refused")
        case "max_tokens":
            return Restricted(
                f"{name}'s reply was cut off at its model's output limit. Ask for less at a time.",
                reason="output_limit",
            )
        case "max_turn_requests":
            return Restricted(
                f"{name} reached its own limit on requests in one turn. Prompt again to go on.",
                reason="turn_limit",
            )
        case "cancelled":
            return Internal(f"{name} cancelled its own turn. Prompt again.", reason="cancelled")
    return Internal(
        f"{name} stopped for a reason that Moothall does not know: {excerpt(repr(stop_reason))}. "
        "Its work may be unfinished.",
        reason="agent_failed",
    )


def not_logged_in(kind: Kind) -> MoothallError:
    advice = f"The host should run `{kind.login}`, and then prompt again."
    return Unauthenticated(f"{kind.name} is not logged in. {advice}", reason="agent_login")


def explained(kind: Kind, error: RequestError) -> MoothallError:
    """For an error that the agent gave in answer to a request."""
    details = error.data if isinstance(error.data, dict) else {"details": error.data}
    if details.get("errorKind") == "max_output_tokens":
        return stopped_early(kind, "max_tokens")
    told = f"{error} {error.data or ''}"
    if error.code == _AUTH_REQUIRED or _NO_LOGIN.search(told):
        return not_logged_in(kind)
    said = excerpt(f"{error} {details.get('details') or ''}")
    reason = OVERFLOW if _TOO_LONG.search(told) else "agent_failed"
    return Internal(f"{kind.name} failed: {said}. Prompt again.", reason=reason)
