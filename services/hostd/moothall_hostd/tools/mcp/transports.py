"""Connects to an MCP server over stdio or HTTP. It imports the SDK, which is slow."""

import asyncio
import codecs
import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from moothall.errors import Invalid
from moothall_hostd.redaction.redactor import Stream
from moothall_hostd.spawning import uninterrupted
from moothall_hostd.tools.mcp.entry import ServerEntry

# The SDK leaves a server's children behind if the server itself ends, and all of them if hostd is
# killed. This ends the group with the server, or as soon as nobody holds the FIFO in $0.
_WITH_WATCHDOG = (
    'exec 3<"$0"; { read -r _ <&3; kill -s KILL 0; } </dev/null >/dev/null 2>&1 & exec 3<&-; '
    'trap : TERM; (exec "$@"); echo "Exit status $?." >&2; kill -s KILL 0'
)
# The SDK adds HOME, LOGNAME, SHELL, TERM and USER.
_INHERITED = ("LANG", "LC_ALL", "TMPDIR", "TZ")
_KEPT_CHARACTERS = 500
_NO_SESSION = re.compile(rb"no valid session|session not found|server not initialized", re.I)


class StderrTail:
    """The end of a server's standard error, redacted before it is cut."""

    def __init__(self, stream: Stream, on_end: Callable[[], None]) -> None:
        self._stream, self._on_end = stream, on_end
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._text = ""
        self._pipe: int | None = None

    def listen(self, pipe: int) -> None:
        self._pipe = pipe
        os.set_blocking(pipe, False)
        asyncio.get_running_loop().add_reader(pipe, self._on_readable)

    def close(self) -> None:
        if self._pipe is not None:
            self._read()
            asyncio.get_running_loop().remove_reader(self._pipe)
            os.close(self._pipe)
            self._pipe = None

    def text(self) -> str:
        self._read()
        return " ".join((self._text + self._stream.finish()).split())

    def _on_readable(self) -> None:
        if not self._read():
            self.close()
            self._on_end()

    def _read(self) -> bool:
        """Whether there may be more."""
        with suppress(BlockingIOError):
            if self._pipe is None or not (data := os.read(self._pipe, 65536)):
                return False
            said = self._stream.feed(self._decoder.decode(data))
            self._text = (self._text + said)[-_KEPT_CHARACTERS:]
        return True


@asynccontextmanager
async def over_stdio(
    entry: ServerEntry, own_folder: Path, path: str, stderr: StderrTail
) -> AsyncIterator[Any]:
    program, folder, env = _launch(entry, own_folder, path)
    with ExitStack() as stack:
        fifo = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=own_folder.parent))) / "t"
        os.mkfifo(fifo, 0o600)
        stack.callback(os.close, os.open(fifo, os.O_RDWR))
        ours, theirs = os.pipe()
        stderr.listen(ours)
        stack.callback(stderr.close)
        errors = stack.enter_context(os.fdopen(theirs, "w"))
        arguments = ["-c", _WITH_WATCHDOG, str(fifo), program, *entry.args]
        server = StdioServerParameters(command="/bin/sh", args=arguments, env=env, cwd=folder)
        async with uninterrupted(stdio_client(server, errors)) as streams:
            errors.close()
            yield streams


def _launch(entry: ServerEntry, own_folder: Path, path: str) -> tuple[str, Path, dict[str, str]]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    env = inherited | {"PATH": path} | entry.env
    folder = Path(entry.cwd).expanduser() if entry.cwd else own_folder
    if not folder.is_dir():
        raise Invalid(f"Its working folder {folder} does not exist.")
    command = entry.command
    if "/" in command:
        command = str(folder / Path(command).expanduser())
    if not (program := shutil.which(command, path=env["PATH"])):
        raise Invalid(f"There is no program {command}. Install it, or give its absolute path.")
    return program, folder, env


@asynccontextmanager
async def over_http(entry: ServerEntry, on_refusal: Callable[[str], None]) -> AsyncIterator[Any]:
    """The SDK follows no redirect to another origin, so the headers stay with this one."""

    async def look(response: httpx2.Response) -> None:
        if response.status_code in (401, 403) and response.request.method == "POST":
            on_refusal(f"It answered HTTP {response.status_code}. Check its headers.")
        # The protocol says 404 for a session that the server has forgotten, but the reference
        # server and the many that copy it say 400.
        has_session = "mcp-session-id" in response.request.headers
        if (
            response.status_code == 400
            and has_session
            and _NO_SESSION.search(await response.aread())
        ):
            response.status_code = 404

    async with (
        httpx2.AsyncClient(
            headers=entry.headers,
            timeout=httpx2.Timeout(30, read=None),
            # A proxy could read the headers of plain HTTP.
            trust_env=entry.url.lower().startswith("https:"),
            event_hooks={"response": [look]},
        ) as http,
        streamable_http_client(entry.url, http_client=http) as streams,
    ):
        yield streams
