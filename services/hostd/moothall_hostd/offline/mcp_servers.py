"""The host's MCP servers, as a client lists and changes them."""

import asyncio
import os
from pathlib import Path

from moothall.clock import SYSTEM_CLOCK
from moothall.state.home import moothall_home
from moothall.v1.mcp_pb2 import AddMcpServerRequest, McpServer
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.redaction.sources import learn_environment
from moothall_hostd.tools.mcp.entry import requested
from moothall_hostd.tools.mcp.import_config import full_path, text_of
from moothall_hostd.tools.mcp.store import ServerStore


def add_server(request: AddMcpServerRequest) -> list[McpServer]:
    return described(server_store().add(request.name, requested(request)))


def read_settings(file: Path) -> tuple[str, str]:
    """The text of another tool's settings file, and its full path."""
    path = full_path(file)
    return text_of(path), str(path)


async def tried() -> list[McpServer]:
    """Start the servers that are switched on, and describe all once none is still starting."""
    from moothall_hostd.tools.mcp.running import Servers

    servers, news = Servers(server_store(), _redactor(), SYSTEM_CLOCK), asyncio.Event()
    async with servers.running(lambda _: news.set()):
        while any(server.state == "starting" for server in servers.listing()):
            await news.wait()
            news.clear()
        return servers.listing()


def server_store() -> ServerStore:
    """The current folder is taken for the workspace, unless no room could be opened there."""
    home, here = moothall_home(), Path.cwd().resolve()
    return ServerStore(home, None if home.is_relative_to(here) else here)


def _redactor() -> Redactor:
    redactor = Redactor()
    learn_environment(redactor, os.environ)
    return redactor


def described(*names: str) -> list[McpServer]:
    store, redactor = server_store(), _redactor()
    entries = store.read()
    for entry in entries.values():
        entry.teach(redactor)
    return [entries[x].shown(x, redactor, store.workspace) for x in names if x in entries]
