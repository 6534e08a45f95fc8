"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated, get_args

from cyclopts import App, ArgumentCollection, CycloptsError, Parameter, Token

from moothall.state.environment import read_path_variable, read_variable
from moothall_terminal.cli.audit import audit
from moothall_terminal.cli.doctor import doctor
from moothall_terminal.cli.flags import (
    DirectoryFlags,
    GatewayFlags,
    Json,
    Plain,
    Rate,
    RoomFlags,
    ServiceFlags,
)
from moothall_terminal.cli.keys import keys
from moothall_terminal.cli.login import login, logout
from moothall_terminal.cli.mcp import mcp
from moothall_terminal.cli.policy import policy
from moothall_terminal.cli.rooms import rooms
from moothall_terminal.cli.skills import skill
from moothall_terminal.cli.teams import account, team


def _from_variables(_app: App, _commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    for argument in arguments:
        name = "MOOTHALL_" + argument.name.lstrip("-").upper().replace("-", "_")
        if argument.tokens or argument.children:
            continue
        # A path is no secret, but the file that it names may be, and must not be taken for one.
        read = (
            read_path_variable
            if Path in (argument.hint, *get_args(argument.hint))
            else read_variable
        )
        if value := read(name):
            for index, each in enumerate(argument.env_var_split(value)):
                argument.append(Token(keyword=name, value=each, source="env", index=index))


def _version() -> str:
    from importlib.metadata import version

    return version("moothall")


app = App(
    name="moothall",
    help="A room where a team works with one coding agent, and the host always decides.",
    help_epilogue="A flag such as --base-url can also come from MOOTHALL_BASE_URL, or from the "
    "file that MOOTHALL_BASE_URL_FILE names.",
    # Markdown would take a third of the time of --help.
    help_format="plaintext",
    version=_version,
    config=_from_variables,
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)
app.command(audit)
app.command(rooms)
app.command(team)
app.command(account)
app.command(keys)
app.command(policy)
app.command(skill)
app.command(mcp)
app.command(login)
app.command(logout)
app.command(doctor)
_NO_FLAGS, _NO_SERVICE_FLAGS = RoomFlags(), ServiceFlags()
_NO_DIRECTORY_FLAGS = DirectoryFlags()
_NO_GATEWAY_FLAGS = GatewayFlags()


@app.command
def host(*, flags: RoomFlags = _NO_FLAGS, json: Json = False, plain: Plain = False) -> None:
    """Open a room in a project, and sit in it as its host."""
    from moothall.cli import process
    from moothall_terminal.session import frontends

    process.run(frontends.host(flags, json, plain), json=json)


@app.command
def hostd(
    *,
    flags: RoomFlags = _NO_FLAGS,
    json: Json = False,
    hide_link: Annotated[bool, Parameter(help="Leave the invite code out of the output.")] = False,
    tether: Annotated[bool, Parameter(show=False)] = False,
) -> None:
    """Run a room without a client. `moothall attach` connects to it."""
    from moothall.cli import process
    from moothall_terminal.session import hosting

    process.run(
        hosting.hostd(flags, json=json, hide_link=hide_link, tethered=tether),
        json=json,
        signals=False,
    )


@app.command
def attach(room: str | None = None, *, json: Json = False, plain: Plain = False) -> None:
    """Sit as host in a room that runs on this machine.

    Parameters
    ----------
    room
        The room's id, or the start of it. The default is the only room that is running.
    """
    from moothall.cli import process
    from moothall_terminal.session import frontends

    process.run(frontends.attach_to(room, json, plain), json=json)


@app.command
def join(
    link: str,
    *,
    name: str | None = None,
    serve: Path | None = None,
    json: Json = False,
    plain: Plain = False,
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
        from moothall_terminal.cli.handlers import team_rooms

        process.run(team_rooms.join(link, serve, json, plain), json=json)
    else:
        process.run(frontends.guest(link, name, serve, json, plain), json=json)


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
    from moothall_terminal.cli.handlers import team_rooms

    process.run(team_rooms.show(json=json, plain=plain), json=json)


@app.command
def relay(
    *,
    flags: ServiceFlags = _NO_SERVICE_FLAGS,
    require_host_token: bool = False,
    public_grpc: str | None = None,
    node_address: str | None = None,
    address_connections: Rate = 1000,
) -> None:
    """Run a relay, which carries rooms' ciphertext between hosts and guests.

    Parameters
    ----------
    require_host_token
        Take rooms only from hosts with a token from `moothall keys issue`.
    public_grpc
        HOST:PORT of gRPC for those who come by --public-url.
    node_address
        HOST:PORT at which other nodes reach this one. The default is its own address.
    address_connections
        How many connections one address may hold. The default is 1,000.
    """
    from moothall.cli import process
    from moothall_terminal.cli.services import relay as relay_service

    serving = relay_service.relay(
        flags, require_host_token, public_grpc, node_address, address_connections
    )
    process.run(serving, json=False)


@app.command
def directory(*, flags: DirectoryFlags = _NO_DIRECTORY_FLAGS) -> None:
    """Run a directory, which holds accounts and teams, and lists their rooms."""
    from moothall.cli import process
    from moothall_terminal.cli.services import directory

    process.run(directory.directory(flags), json=False)


@app.command
def gateway(*, flags: GatewayFlags = _NO_GATEWAY_FLAGS) -> None:
    """Run a gateway, by which outside agents and chat services reach rooms with a pass."""
    from moothall.cli import process
    from moothall_terminal.cli.services import gateway

    process.run(gateway.gateway(flags), json=False)


@app.command
def demo(*, model: str | None = None, base_url: str | None = None, plain: Plain = False) -> None:
    """Try a real room on a scratch project, with a scripted guest. It needs no key.

    Parameters
    ----------
    model
        PROVIDER:NAME, to use a model in place of the script.
    base_url
        That model's address.
    """
    from moothall.cli import process
    from moothall_terminal.cli.handlers import demo

    process.run(demo.demo(model, base_url, plain), json=False)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # In an ASCII locale, printing a name with an accent would otherwise end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    # gRPC reads these as it loads. Its fork handlers can hang a process that starts commands, and
    # its own log lines would repeat, less clearly, what we report.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        app(exit_on_error=False)
    except CycloptsError:
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:
        from moothall.cli import process

        with process.reporting(json="--json" in sys.argv):
            raise
