"""The commands of `moothall mcp`. Rooms that are running follow at their next model turn."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from moothall.cli import process
from moothall.cli.flags import Lines
from moothall.cli.prompt import ask
from moothall.cli.text import visible
from moothall.errors import Conflict, Invalid
from moothall.v1.mcp_pb2 import McpInput
from moothall_hostd.offline.mcp_servers import (
    add_server,
    described,
    read_settings,
    server_store,
    tried,
)
from moothall_terminal.commands.mcp import imported, lines, request_of

mcp = App(name="mcp")


@mcp.command
def add(
    name: str,
    /,
    *target: str,
    env: Lines = None,
    header: Lines = None,
    cwd: Path | None = None,
    timeout: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=3600))] = 120,
) -> None:
    """Add a server, switched on.

    Parameters
    ----------
    name
        What cards and rules call it.
    target
        Its URL, or after -- its command and arguments.
    env
        KEY=VALUE, for a command. It can be repeated.
    header
        'Key: value', for a URL. It can be repeated.
    cwd
        A command's working folder. The default is one of its own in MOOTHALL_HOME.
    timeout
        The seconds that a call may take. The default is 120.
    """
    folder = str(cwd.expanduser().absolute()) if cwd else ""
    _print(lines(add_server(request_of(name, target, env or (), header or (), folder, timeout))))


@mcp.command(name="list")
def list_servers(*, check: bool = False) -> None:
    """List the servers.

    Parameters
    ----------
    check
        Start those that are switched on, show their tools, and exit with 1 if one is down.
    """
    process.run(_list(check), json=False)


@mcp.command(name="import")
def import_servers(
    file: Path, /, *, inputs: Annotated[Lines, Parameter(name="--input")] = None
) -> None:
    """Add the servers of another tool's settings, all switched off.

    Parameters
    ----------
    file
        The JSON settings of Claude, Cursor, VS Code, opencode, Zed or the like.
    inputs
        ID=VALUE, for a value that the file leaves to you. On a terminal, the rest are asked for.
    """
    process.run(_import(file, inputs or ()), json=False)


@mcp.command
def enable(name: str, /) -> None:
    """Switch a server on."""
    _print(lines(described(server_store().switch(name, on=True))))


@mcp.command
def disable(name: str, /) -> None:
    """Switch a server off, and keep its settings."""
    _print(lines(described(server_store().switch(name, on=False))))


@mcp.command
def remove(name: str, /) -> None:
    """Forget a server, with its environment and headers."""
    server_store().remove(name)
    print(f"{name.lower()} is removed.")


async def _list(check: bool) -> None:
    listed = await tried() if check else described(*sorted(server_store().read()))
    _print(lines(listed, every_tool=True))
    if not listed:
        print("There are no MCP servers. `moothall mcp add` or `moothall mcp import` adds some.")
    if down := [server.name for server in listed if server.state == "down"]:
        raise Conflict(f"Down: {', '.join(down)}. The reasons are above.")


async def _import(file: Path, inputs: Sequence[str]) -> None:
    if not all("=" in each for each in inputs):
        raise Invalid("Write --input ID=VALUE.")
    answers = dict(each.split("=", 1) for each in inputs)
    store, (text, source) = server_store(), read_settings(file)
    if os.isatty(0):
        for wanted in store.missing_inputs(text, source, answers):
            if answer := await ask(_question(wanted), hidden=wanted.secret) or wanted.default_value:
                answers[wanted.id] = answer
    found = store.import_servers(text, source, answers)
    _print(imported(described(*found.entries), found.notes, "moothall mcp"))
    if found.missing:
        raise Invalid("Some servers lack a value. Import again with --input ID=VALUE for each.")


def _question(wanted: McpInput) -> str:
    about = f" ({' '.join(wanted.description.split())})" if wanted.description else ""
    enter = "takes the file's default" if wanted.default_value else "skips its servers"
    if wanted.default_value and not wanted.secret:
        enter = f"takes {wanted.default_value!r}"
    return f"Value for {wanted.id!r}{about}. Enter alone {enter}:"


def _print(shown: Iterable[tuple[str, str]]) -> None:
    for text, _ in shown:
        print(visible(text))
