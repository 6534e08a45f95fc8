"""Who may call what. Anything that is not listed is refused."""

from moothall.checkpoint.caller import ANONYMOUS
from moothall.client.room import ROOM
from moothall.passes import AGENT_ROLE, IMPORTER_ROLE
from moothall_hostd.room.cards.kinds import KINDS
from moothall_hostd.room.types import DEVICE, HOST, PARTICIPANT, VIEWER

_READING = {
    *("budget.show", "history.list", "record.list", "room.describe", "skill.list"),
    *("proposal.show", "thread.diff", "thread.list"),
}
_FROM_AFAR = _READING | {"member.leave", "room.follow"}
_PROMPTING = {
    *("file.find", "prompt.submit", "run.abort", "proposal.comment"),
    *("thread.close", "thread.propose", "thread.start", "thread.update"),
}
_REVIEWING = {"proposal.comment", "proposal.decide"}
_TALKING = {"chat.post", "presence.typing"}
CARD_OPERATIONS = {
    name for name, each in ROOM.items() if any(each.request is x.request for x in KINDS)
}
"""Each kind of card's `*.decide`. Only the host and their devices answer cards."""
_HOSTING = {
    "agent.add",
    "agent.list",
    "agent.remove",
    "ban.lift",
    "briefing.ask",
    "briefing.give",
    "briefing.share",
    "budget.set",
    "context.clear",
    "context.trust",
    "device.pair",
    "door.describe",
    "file.list_private",
    "file.share",
    "file.unshare",
    "invite.create",
    "invite.revoke",
    "invite.show",
    "leave.revoke",
    "mcp.add",
    "mcp.disable",
    "mcp.enable",
    "mcp.import",
    "mcp.list",
    "mcp.remove",
    "member.kick",
    "member.set_role",
    "mode.set",
    "model.set",
    "network.list",
    "network.revoke",
    "pass.create",
    "pass.list",
    "pass.revoke",
    "room.close",
    "room.watch",
    "rule.add",
    "rule.list",
    "rule.remove",
    "run.redo",
    "run.undo",
    "skill.add",
    "skill.remove",
    "token.revoke",
}

ROLES = {
    ANONYMOUS: {"briefing.request", "join.knock", "seat.resume"},
    VIEWER: _FROM_AFAR | _TALKING | {"access.request"},
    PARTICIPANT: _FROM_AFAR | _PROMPTING | _TALKING,
    AGENT_ROLE: {"task.cancel", "task.get", "task.list", "task.send", "task.watch"},
    IMPORTER_ROLE: {"import.offer"},
    DEVICE: _FROM_AFAR | CARD_OPERATIONS | _REVIEWING,
    HOST: _READING | _PROMPTING | CARD_OPERATIONS | _REVIEWING | _HOSTING | _TALKING,
}
