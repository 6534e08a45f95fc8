"""The whole `moothall` command: this client's subcommands, and those of the services."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from moothall.cli.app import new_app, run_app
from moothall_hostd import cli as hostd_cli
from moothall_hostd.flags import RoomFlags
from moothall_relay import cli as relay_cli
from moothall_terminal.cli.rooms import rooms
from moothall_terminal.session.display import Display, Plain

_GROUPS = {
    "audit:audit": "Check, read and export a room's record.",
    "teams:team": "Create or join a team, whose members see each other's rooms.",
    "accounts:account": "Change your password, or as an admin run a directory.",
    "skills:skill": "Add, list and remove the skills that your rooms share.",
    "mcp:mcp": "Keep the MCP servers whose tools your rooms' agent may call.",
}
_LAZY = [(f"moothall_terminal.cli.{group}", about) for group, about in _GROUPS.items()]
app = new_app(*_LAZY, rooms, *hostd_cli.COMMANDS, *relay_cli.COMMANDS)
# hostd's image has this client, for `attach`, and neither of these services.
for service in ("directory", "gateway"):
    if find_spec(f"moothall_{service}"):
        app.command(getattr(import_module(f"moothall_{service}.cli"), service))


@app.command
def host(*, flags: RoomFlags = RoomFlags(), display: Display = Display()) -> None:
    """Open a room in a project, and sit in it as its host."""
    from moothall.cli import process
    from moothall_terminal.session import frontends

    process.run(frontends.host(flags, display), json=display.json)


@app.command
def attach(room: str | None = None, *, display: Display = Display()) -> None:
    """Sit as host in a room that runs on this machine.

    Parameters
    ----------
    room
        The room's id, or the start of it. The default is the only room that is running.
    """
    from moothall.cli import process
    from moothall_terminal.session import frontends

    process.run(frontends.attach_to(room, display), json=display.json)


@app.command
def join(
    link: str,
    *,
    name: str | None = None,
    serve: Path | None = None,
    display: Display = Display(),
) -> None:
    """Join a room as a guest, or a teammate's room.

    Parameters
    ----------
    link
        The link that the host sent; or in a team @NAME, or @NAME/ROOM if they have several.
    name
        What the others call you if you come by link. The default is your login name.
    serve
        Also offer the room as gRPC on this Unix socket. Its token is in SOCKET.token.
    """
    from moothall.cli import process
    from moothall.link import WRAPPING
    from moothall_terminal.session import frontends

    if link.strip(WRAPPING).startswith("@"):
        from moothall_terminal.cli import team_rooms

        process.run(team_rooms.join(link, serve, display), json=display.json)
    else:
        process.run(frontends.guest(link, name, serve, display), json=display.json)


@rooms.default
def team_rooms(
    *unknown: Annotated[str, Parameter(show=False)], json: bool = False, plain: bool = False
) -> None:
    """In a team, show its rooms live, and join one.

    Parameters
    ----------
    json
        Print a line of JSON for each of the team's rooms.
    plain
        Print the team's rooms once, and not live.
    """
    from moothall.state.home import moothall_home
    from moothall.team.membership import Membership

    if unknown:
        known = ", ".join(name for name in rooms if not name.startswith("-"))
        print(f"Unknown command {unknown[0]!r}. Available commands: {known}.", file=sys.stderr)
        sys.exit(2)
    if not json and not Membership.find(moothall_home()):
        app.help_print(["rooms"])
        return

    from moothall.cli import process
    from moothall_terminal.cli import team_rooms

    process.run(team_rooms.show(json=json, plain=plain), json=json)


@app.command
def demo(*, model: str | None = None, base_url: str | None = None, plain: Plain = False) -> None:
    """Try a real room on a scratch project, with two scripted guests. It needs no key.

    Parameters
    ----------
    model
        PROVIDER:NAME, to use a model in place of the script.
    base_url
        That model's address.
    """
    from moothall.cli import process
    from moothall_terminal.cli import demo

    process.run(demo.demo(model, base_url, plain), json=False)


def main() -> None:
    run_app(app)
