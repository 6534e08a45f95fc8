"""The commands of `moothall mcp`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from moothall.cli.flags import Lines

mcp = App(name="mcp", help="Keep the MCP servers whose tools your rooms' agent may call.")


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
    from moothall_terminal.cli.handlers import mcp as handlers
    from moothall_terminal.commands import mcp as mcp_view

    folder = str(cwd.expanduser().absolute()) if cwd else ""
    handlers.add(mcp_view.request_of(name, target, env or (), header or (), folder, timeout))


@mcp.command(name="list")
def list_servers(*, check: bool = False) -> None:
    """List the servers.

    Parameters
    ----------
    check
        Start those that are switched on, show their tools, and exit with 1 if one is down.
    """
    from moothall.cli import process
    from moothall_terminal.cli.handlers import mcp as handlers

    process.run(handlers.show(check=check), json=False)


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
    from moothall.cli import process
    from moothall_terminal.cli.handlers import mcp as handlers

    process.run(handlers.take_in(file, inputs or ()), json=False)


@mcp.command
def enable(name: str, /) -> None:
    """Switch a server on."""
    from moothall_terminal.cli.handlers import mcp as handlers

    handlers.switch(name, on=True)


@mcp.command
def disable(name: str, /) -> None:
    """Switch a server off, and keep its settings."""
    from moothall_terminal.cli.handlers import mcp as handlers

    handlers.switch(name, on=False)


@mcp.command
def remove(name: str, /) -> None:
    """Forget a server, with its environment and headers."""
    from moothall_terminal.cli.handlers import mcp as handlers

    handlers.remove(name)
