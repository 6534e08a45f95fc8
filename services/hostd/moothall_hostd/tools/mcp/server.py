"""One server while a room runs: started, asked, and marked down when it hangs or dies."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from moothall.cancellation import race
from moothall.clock import Clock
from moothall.errors import MoothallError, storable
from moothall.state.home import private_folder
from moothall_hostd.errors import ToolError
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.tools.mcp import model_text
from moothall_hostd.tools.mcp.entry import ServerEntry
from moothall_hostd.tools.mcp.store import ServerStore
from moothall_hostd.tools.plan import Result, bounded

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult

    from moothall_hostd.tools.mcp.transports import StderrTail

START_SECONDS = 60
MAX_LISTED_TOOLS = 200
_MAX_PAGES = 50


class Server:
    """The connection to one MCP server, and its state."""

    def __init__(
        self,
        name: str,
        entry: ServerEntry,
        redactor: Redactor,
        clock: Clock,
        on_change: Callable[["Server"], None],
    ) -> None:
        self.name, self.entry = name, entry
        self.state = "starting" if entry.enabled else "off"
        self.problem = ""
        self.tools: list[model_text.Tool] = []
        self._redactor, self._clock, self._on_change = redactor, clock, on_change
        self._client: Client | None = None
        self._connected = asyncio.Event()
        """Cleared when an HTTP server has forgotten the session, until there is a new one."""
        self._stale = asyncio.Event()
        """The session or its list of tools must be renewed."""
        self._stderr: StderrTail | None = None
        self._ended = asyncio.Event()
        entry.teach(redactor)
        with suppress(MoothallError):
            entry.filled(os.environ).teach(redactor)

    async def run(self, store: ServerStore) -> None:
        """Until it is stopped or down. Nothing that the server does makes this raise."""
        try:
            await race(self._serve(store), self._ended.wait())
        except Exception as error:
            self._fail(_explained(error))

    def stop(self) -> None:
        self.tools = []
        self._ended.set()

    async def call(self, tool: str, arguments: dict[str, Any]) -> Result:
        from mcp import MCPError, SessionNotFoundError
        from mcp.types import CONNECTION_CLOSED

        results = []

        async def ask() -> None:
            results.append(await self._call_in_session(tool, arguments))

        seconds = self.entry.timeout_seconds
        hung = f"It did not answer a call within {seconds} s."
        timer = self._clock.call_later(seconds, lambda: self._fail(hung))
        try:
            if not self._ended.is_set():
                await race(ask(), self._ended.wait())
        except SessionNotFoundError:
            self._fail("It forgot a new session at once.")
        except Exception as error:
            if not (isinstance(error, MCPError) and error.code == CONNECTION_CLOSED):
                # Guests read this, and the SDK's errors can quote the server's address.
                said = re.sub(r"https?://\S+", "[address]", _explained(error))
                problem = f"The MCP server {self.name} gave an error: {said}"
                return Result(bounded(problem, self._redactor), failed=True)
            self._fail("The connection to it ended.")
        finally:
            timer.cancel()
        if not results:
            # Guests read this. What the server printed is for the host.
            how = "stopped answering" if self.state == "down" else "was switched off"
            raise ToolError(f"The MCP server {self.name} {how}. The call may have had an effect.")
        output = await asyncio.to_thread(model_text.output_of, results[0], self._redactor)
        return Result(output, failed=results[0].is_error)

    async def _call_in_session(self, tool: str, arguments: dict[str, Any]) -> "CallToolResult":
        from mcp import SessionNotFoundError

        await self._connected.wait()
        assert self._client
        with suppress(SessionNotFoundError):
            return await self._client.call_tool(tool, arguments)
        # The server turned the request away before it ran, so it is safe to send once more.
        self._connected.clear()
        self._stale.set()
        await self._connected.wait()
        return await self._client.call_tool(tool, arguments)

    async def _serve(self, store: ServerStore) -> None:
        path = store.search_path()
        entry = self.entry.filled(os.environ | {"PATH": path})
        # It takes seconds, which the room's other work must not wait for.
        await asyncio.to_thread(import_module, "moothall_hostd.tools.mcp.transports")
        from moothall_hostd.tools.mcp.transports import StderrTail, over_http, over_stdio

        if entry.url:
            while not self._ended.is_set():
                await self._hold_session(over_http(entry, self._fail))
        else:
            self._stderr = StderrTail(self._redactor.stream(), lambda: self._fail("It ended."))
            folder = private_folder(store.home, "mcp", self.name)
            await self._hold_session(over_stdio(entry, folder, path, self._stderr))

    async def _hold_session(self, transport: AbstractAsyncContextManager[Any]) -> None:
        """Initialises a session and keeps its tools listed, until the server forgets it."""
        from mcp import Client, SessionNotFoundError
        from mcp.types import ToolListChangedNotification

        async def on_message(message: object) -> None:
            if isinstance(message, ToolListChangedNotification):
                self._stale.set()

        silent = f"It did not start within {START_SECONDS} s."
        timer = self._clock.call_later(START_SECONDS, lambda: self._fail(silent))
        self._stale.clear()
        try:
            # With no callbacks, it cannot use the model, question the host or learn of folders.
            async with Client(
                transport, message_handler=on_message, cache=None, validate_tool_results=False
            ) as client:
                await self._list_tools(client)
                timer.cancel()
                self._client = client
                self._connected.set()
                with suppress(SessionNotFoundError):
                    while await self._stale.wait() and self._connected.is_set():
                        self._stale.clear()
                        await self._list_tools(client)
                self._connected.clear()
        finally:
            timer.cancel()

    async def _list_tools(self, client: "Client") -> None:
        listed, cursor = [], None
        for _ in range(_MAX_PAGES if client.server_capabilities.tools else 0):
            page = await client.list_tools(cursor=cursor)
            listed += page.tools
            if not (cursor := page.next_cursor) or len(listed) >= MAX_LISTED_TOOLS:
                break
        kept = listed[:MAX_LISTED_TOOLS]
        tools = await asyncio.to_thread(model_text.tools_of, self.name, kept, self._redactor)
        if self._ended.is_set():
            return
        self.tools = tools
        if self.state == "starting":
            self.state = "up"
            self._on_change(self)

    def _fail(self, problem: str) -> None:
        if self._ended.is_set():
            return
        self.stop()
        problem = bounded(problem, self._redactor, 500)
        if said := self._stderr and self._stderr.text():
            problem += f" Its last output: {storable(said)}"
        self.state, self.problem = "down", problem
        self._on_change(self)


def _explained(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, MoothallError):
        return error.message
    return f"{str(error).rstrip('.') or type(error).__name__}."
