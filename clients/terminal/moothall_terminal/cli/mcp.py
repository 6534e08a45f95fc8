"""What `moothall mcp` does. Rooms that are running follow at their next model turn."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from moothall.cli.prompt import ask
from moothall.cli.text import visible
from moothall.clock import SYSTEM_CLOCK
from moothall.errors import Conflict, Invalid
from moothall.state.home import moothall_home
from moothall.v1.mcp_pb2 import AddMcpServerRequest, McpInput, McpServer
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.redaction.sources import learn_environment
from moothall_hostd.tools.mcp.entry import requested
from moothall_hostd.tools.mcp.import_config import full_path, text_of
from moothall_hostd.tools.mcp.store import ServerStore
from moothall_terminal.commands.mcp import imported, lines


def add(request: AddMcpServerRequest) -> None:
    _print(lines(_shown(_shelf().add(request.name, requested(request)))))


async def take_in(file: Path, inputs: Sequence[str]) -> None:
    if not all("=" in each for each in inputs):
        raise Invalid("Write --input ID=VALUE.")
    answers = dict(each.split("=", 1) for each in inputs)
    shelf, file = _shelf(), full_path(file)
    text = text_of(file)
    if os.isatty(0):
        for wanted in shelf.missing_inputs(text, str(file), answers):
            if answer := await ask(_question(wanted), hidden=wanted.secret) or wanted.default_value:
                answers[wanted.id] = answer
    found = shelf.take_in(text, str(file), answers)
    _print(imported(_shown(*found.entries), found.notes, "moothall mcp"))
    if found.missing:
        raise Invalid("Some servers lack a value. Import again with --input ID=VALUE for each.")


def _question(wanted: McpInput) -> str:
    about = f" ({' '.join(wanted.description.split())})" if wanted.description else ""
    enter = "takes the file's default" if wanted.default_value else "skips its servers"
    if wanted.default_value and not wanted.secret:
        enter = f"takes {wanted.default_value!r}"
    return f"Value for {wanted.id!r}{about}. Enter alone {enter}:"


def switch(name: str, *, on: bool) -> None:
    _print(lines(_shown(_shelf().switch(name, on=on))))


def remove(name: str) -> None:
    _shelf().remove(name)
    print(f"{name.lower()} is removed.")


async def show(*, check: bool) -> None:
    listed = await _tried() if check else _shown(*sorted(_shelf().read()))
    _print(lines(listed, every_tool=True))
    if not listed:
        print("There are no MCP servers. `moothall mcp add` or `moothall mcp import` adds some.")
    if down := [server.name for server in listed if server.state == "down"]:
        raise Conflict(f"Down: {', '.join(down)}. The reasons are above.")


async def _tried() -> list[McpServer]:
    from moothall_hostd.tools.mcp.running import Servers

    servers, news = Servers(_shelf(), _redactor(), SYSTEM_CLOCK), asyncio.Event()
    async with servers.running(lambda _: news.set()):
        while any(server.state == "starting" for server in servers.listing()):
            await news.wait()
            news.clear()
        return servers.listing()


def _shelf() -> ServerStore:
    """The current folder is taken for the workspace, unless no room could be opened there."""
    home, here = moothall_home(), Path.cwd().resolve()
    return ServerStore(home, None if home.is_relative_to(here) else here)


def _redactor() -> Redactor:
    redactor = Redactor()
    learn_environment(redactor, os.environ)
    return redactor


def _shown(*names: str) -> list[McpServer]:
    shelf, redactor = _shelf(), _redactor()
    entries = shelf.read()
    for entry in entries.values():
        entry.teach(redactor)
    return [entries[x].shown(x, redactor, shelf.workspace) for x in names if x in entries]


def _print(shown: Iterable[tuple[str, str]]) -> None:
    for text, _ in shown:
        print(visible(text))
