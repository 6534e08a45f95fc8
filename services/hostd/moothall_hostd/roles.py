"""Who may call what. Anything that is not listed is refused."""

from moothall.checkpoint.caller import ANONYMOUS
from moothall_hostd.room.state import HOST, PARTICIPANT

_MEMBERS = {"chat.post", "history.list", "prompt.submit", "room.describe", "run.abort"}

ROLES = {
    ANONYMOUS: {"join.knock", "seat.resume"},
    PARTICIPANT: _MEMBERS | {"member.leave", "room.follow"},
    HOST: _MEMBERS
    | {
        "approval.decide",
        "context.clear",
        "context.trust",
        "invite.revoke",
        "invite.show",
        "join.decide",
        "member.kick",
        "prompt.decide",
        "room.close",
        "room.watch",
        "token.revoke",
    },
}
