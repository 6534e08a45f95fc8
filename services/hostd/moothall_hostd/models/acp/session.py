"""Runs an ACP agent's process, and turns its updates and tool calls into the room's messages."""

import asyncio
import os
import signal
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from acp import RequestError
from acp.connection import Connection

from moothall.cancellation import race
from moothall.clock import Clock
from moothall.errors import Internal, MoothallError, Restricted, Unauthenticated, storable
from moothall.v1 import events_pb2 as ev
from moothall_hostd.models.acp import failures
from moothall_hostd.models.acp.kinds import SERVER, Kind, environment
from moothall_hostd.models.acp.meter import Meter, estimate
from moothall_hostd.models.acp.permissions import Permissions
from moothall_hostd.models.acp.tool_server import ToolServer
from moothall_hostd.models.model import MAX_REPLY_BYTES, ModelRequest, too_long
from moothall_hostd.spawning import uninterrupted
from moothall_hostd.tools.spec import ToolSpec
from moothall_hostd.workspace.host_paths import HostPaths

SILENCE_SECONDS = 300
_MAX_WAITING_CALLS = 100
_MAX_LINE_BYTES = 16 << 20
_STDERR_SECONDS = 0.5
_WaitingCall = tuple[ev.ToolCall, asyncio.Future[ev.ToolFinished]]


class Session:
    """An ACP agent process and its session. Its owner awaits `run`, and cancels it to end it."""

    def __init__(
        self,
        kind: Kind,
        host: HostPaths,
        clock: Clock,
        instructions: str,
        tools: Sequence[ToolSpec],
        model_url: str = "",
    ) -> None:
        """With `model_url`, the agent talks to that server and not to its own provider."""
        self.error: MoothallError | None = None
        self.stderr = b""
        """The end of what the agent wrote to its standard error."""
        self.version = ""
        self.in_turn = False
        self._tool_server = ToolServer(tools, self._on_call)
        self._kind, self._host, self._clock = kind, host, clock
        self._setup = kind.setup(instructions, self._tool_server.secret, model_url)
        self._ours = {kind.prefix + tool.name for tool in tools}
        self._prompts: asyncio.Queue[str] = asyncio.Queue(1)
        self._news = asyncio.Event()
        self._failed = asyncio.Event()
        self._text: list[str] = []
        """An empty piece stands for progress that is not shown, such as thinking."""
        self._size = 0
        self._is_ready = False
        self._waiting: deque[_WaitingCall] = deque()
        self._result: asyncio.Future[ev.ToolFinished] | None = None
        self._ending: dict[str, Any] | None = None
        self._permissions = Permissions(kind.name, self._ours)
        self._has_called = False
        """A call of this turn has reached the room."""
        self._meter = Meter()

    @property
    def wants_result(self) -> bool:
        """An agent that has ended its turn has given up on the call."""
        return bool(self._result and not self._result.done() and self._ending is None)

    def prompt(self, text: str) -> None:
        self.in_turn, self._has_called = True, False
        self._permissions = Permissions(self._kind.name, self._ours)
        self._prompts.put_nowait(text)

    def give_result(self, result: ev.ToolFinished) -> None:
        assert self._result
        self._permissions.note_result()
        self._result.set_result(result)

    async def next_message(self, request: ModelRequest) -> ev.MessageFinished:
        """What it says until it calls a tool or ends its turn. Raises if the turn fails."""
        message = ev.MessageFinished()
        try:
            await self._listen(message, request.on_text)
        except BaseException:
            if self._is_ready and not isinstance(self.error, Unauthenticated):
                request.on_spent(self._meter.cut_short(estimate(request, message)))
            raise
        failure = None
        if self._ending is None:
            call, self._result = self._waiting.popleft()
            message.calls.append(call)
            usage = self._meter.at_call(estimate(request, message))
        else:
            usage = self._meter.at_end(self._ending, estimate(request, message))
            failure = self._failure_of(self._ending.get("stopReason"), message.text)
            self.in_turn, self._ending = False, None
        if usage.ByteSize():
            request.on_spent(usage)
            if not usage.estimated:
                message.usage.CopyFrom(usage)
        self._size = 0
        if failure:
            raise failure
        return message

    def _failure_of(self, stop_reason: object, text: str) -> MoothallError | None:
        """Why the turn that has just ended is not complete, if it is not."""
        name = self._kind.name
        if stop_reason != "end_turn":
            return failures.stopped_early(self._kind, stop_reason)
        if self._waiting:
            return Internal("The agent ended its turn in the middle of a call. Prompt again.")
        if self._has_called:
            return None
        if self._permissions.saw_calls:
            return Internal(
                f"{name} tried to use tools, but none of its calls reached the room, so nothing "
                f"was done. Prompt again; the host can run `moothall doctor --agent {name}`.",
                reason="agent_no_tools",
            )
        if text.strip():
            return None
        return Internal(f"{name} ended its turn with no reply. Prompt again.", reason="empty_reply")

    async def _listen(self, message: ev.MessageFinished, on_text: Callable[[str], None]) -> None:
        while True:
            self._news.clear()
            if self.error:
                raise self.error
            if self._text:
                text, self._text = "".join(self._text), []
                message.text += text
                on_text(text)
            if self._waiting or self._ending is not None:
                return
            timer = self._clock.call_later(SILENCE_SECONDS, self._fell_silent)
            try:
                await self._news.wait()
            finally:
                timer.cancel()

    async def run(self, folder: Path) -> None:
        """`folder` is all that the agent knows as a project. A failure is left in `error`."""
        name = self._kind.name
        try:
            async with self._tool_server.serving() as url:
                try:
                    async with uninterrupted(self._process(folder)) as (process, agent):
                        talking = self._talk(agent, folder, url)
                        await race(talking, process.wait(), self._failed.wait())
                except MoothallError as error:
                    self._fail(error)
                except RequestError as error:
                    self._fail(failures.explained(self._kind, error))
                except ConnectionError:
                    pass
                except OSError as error:
                    advice = f"The host should run `moothall doctor --agent {name}`."
                    self._fail(Internal(f"{name} cannot be started: {error.strerror}. {advice}"))
        except Exception as error:
            self.stderr += repr(error).encode()
        finally:
            advice = f"Prompt again; the host can run `moothall doctor --agent {name}`."
            self._fail(Internal(f"{name} stopped unexpectedly. {advice}", reason="agent_died"))

    @asynccontextmanager
    async def _process(
        self, folder: Path
    ) -> AsyncIterator[tuple[asyncio.subprocess.Process, Connection]]:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            self._kind.program(self._host),
            *self._kind.command[1:],
            *self._setup.arguments,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=folder,
            env=environment(self._host, folder) | self._setup.variables,
            limit=_MAX_LINE_BYTES,
            start_new_session=True,
        )
        assert process.stdin
        assert process.stderr
        listening = asyncio.create_task(self._keep_stderr(process.stderr))
        agent = Connection(self._handle, process.stdin, process.stdout)
        try:
            yield process, agent
        finally:
            # Surer than `session/cancel`, and the log has all that a new session needs.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await asyncio.wait([listening], timeout=_STDERR_SECONDS)
            listening.cancel()
            with suppress(OSError):
                await agent.close()
            process.stdin.close()

    async def _keep_stderr(self, stream: asyncio.StreamReader) -> None:
        while more := await stream.read(1 << 16):
            self.stderr = (self.stderr + more)[-8000:]

    async def _talk(self, agent: Connection, folder: Path, url: str) -> None:
        hello = await agent.send_request(
            "initialize", {"protocolVersion": 1, "clientCapabilities": {}}
        )
        self.version = str((hello.get("agentInfo") or {}).get("version", ""))
        headers = [{"name": "Authorization", "value": f"Bearer {self._setup.bearer}"}]
        ours = {"type": "http", "name": SERVER, "url": url, "headers": headers}
        servers = [ours] if self._ours else []
        opened = await agent.send_request(
            "session/new", {"cwd": str(folder), "mcpServers": servers, "_meta": self._setup.meta}
        )
        session = {"sessionId": opened["sessionId"]}
        await agent.send_request("session/set_mode", session | {"modeId": self._kind.mode})
        # Claude's adapter pays the model to name a session that has no title, and counts no usage.
        with suppress(RequestError):
            await agent.send_request("session/set_title", session | {"title": "Moothall"})
        self._is_ready = True
        while True:
            prompt = [{"type": "text", "text": await self._prompts.get()}]
            ending = await agent.send_request("session/prompt", session | {"prompt": prompt})
            if self._ours and not self._tool_server.listed.is_set():
                raise Internal(
                    f"{self._kind.name} did not take the room's tools. The host should update it.",
                    reason="agent_failed",
                )
            if (was_cut_off := self._setup.was_cut_off) and await was_cut_off(opened["sessionId"]):
                ending["stopReason"] = "max_tokens"
            self._ending = dict(ending)
            self._news.set()

    async def _on_call(self, call: ev.ToolCall) -> ev.ToolFinished:
        if not self.in_turn or len(self._waiting) >= _MAX_WAITING_CALLS:
            return ev.ToolFinished(output="Not run. The room takes no call now.")
        result: asyncio.Future[ev.ToolFinished] = asyncio.get_running_loop().create_future()
        call.with_previous = (
            bool(self._waiting) or self.wants_result or self._permissions.has_call_before_result
        )
        self._waiting.append((call, result))
        self._has_called = True
        self._news.set()
        return await result

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Any:
        self._news.set()
        try:
            match method, params:
                case "session/request_permission", _:
                    return await self._permissions.answer(params)
                case "session/update", {"update": dict(update)}:
                    self._note(update)
                case "_claude/sdkMessage", {"message": dict(message)}:
                    self._note_claudes(message)
                case _ if not is_notification:
                    raise RequestError.method_not_found(method)
        except MoothallError as error:
            self._fail(error)
        return None

    def _note(self, update: dict[str, Any]) -> None:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                self._size += len((text := storable(text)).encode())
                if self._size > MAX_REPLY_BYTES:
                    raise too_long()
                if self.in_turn and text:
                    self._text.append(text)
            case {"sessionUpdate": "agent_thought_chunk"} if not self._text:
                self._text.append("")
            case {"sessionUpdate": "usage_update"}:
                self._meter.note(update)
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                self._permissions.note_call(update)

    def _note_claudes(self, message: dict[str, Any]) -> None:
        """What ACP does not carry, and Claude's adapter was asked to pass on."""
        match message:
            case {"type": "stream_event", "event": event}:
                self._permissions.note_stream_event(event)
            # The first retry may renew a login. A wrong key would be retried for minutes.
            case {"subtype": "api_retry", "error_status": 401, "attempt": int(n)} if n > 1:
                raise failures.not_logged_in(self._kind)

    def _fell_silent(self) -> None:
        silent = f"{self._kind.name} said nothing for {SILENCE_SECONDS} s and was stopped."
        self._fail(Restricted(f"{silent} Prompt again.", reason="agent_silent"))

    def _fail(self, error: MoothallError) -> None:
        self.error = self.error or error
        self._failed.set()
        self._news.set()
