"""hostd's commands: one runs a room, and the rest prepare and check the host's machine."""

from typing import Annotated

from cyclopts import Parameter

from moothall.cli.flags import Json
from moothall_hostd.flags import RoomFlags


def hostd(
    *,
    flags: RoomFlags = RoomFlags(),
    json: Json = False,
    hide_link: Annotated[bool, Parameter(help="Leave the invite code out of the output.")] = False,
    tether: Annotated[bool, Parameter(show=False)] = False,
) -> None:
    """Run a room without a client. `moothall attach` connects to it."""
    from moothall.cli import process
    from moothall_hostd.cli.hosting import run_room

    running = run_room(flags, json=json, hide_link=hide_link, tethered=tether)
    process.run(running, json=json, signals=False)


_LOGIN = "Store a provider's key, read from a hidden prompt or standard input."
_DOCTOR = "Check that this machine can host a room. It asks nothing of a model."
COMMANDS = (
    hostd,
    ("moothall_hostd.cli.login:login", _LOGIN),
    ("moothall_hostd.cli.login:logout", "Remove a provider's stored keys, for every address."),
    ("moothall_hostd.cli.policy:policy", "Try rules and modes out."),
    ("moothall_hostd.cli.doctor:doctor", _DOCTOR),
)
