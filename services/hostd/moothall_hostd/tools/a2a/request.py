"""One message to an A2A agent, followed to its end with the official client. Slow to import."""

import asyncio
import base64
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress

import httpx
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.extensions.common import HTTP_EXTENSION_HEADER
from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import TransportProtocol
from google.protobuf.json_format import MessageToJson
from socksio import SOCKSError

from moothall.cancellation import CancelScope, race
from moothall.clock import Clock
from moothall.errors import MoothallError, Restricted
from moothall.signatures import EXTENSION
from moothall.v1.events_pb2 import AgentAdded
from moothall.v1.task_pb2 import SendTaskRequest
from moothall_hostd.errors import ToolError
from moothall_hostd.tools.a2a.http_client import single_origin_client
from moothall_hostd.tools.plan import Result

CARD_SECONDS = 30
ANSWER_SECONDS = 30 * 60
"""As long as another room's card stays open."""
POLL_SECONDS = 2
_CANCEL_SECONDS = 5
_ENDINGS = {
    a2a.TASK_STATE_COMPLETED: "",
    a2a.TASK_STATE_FAILED: "[The task failed.]",
    a2a.TASK_STATE_CANCELED: "[The task was canceled.]",
    a2a.TASK_STATE_REJECTED: "[The task was rejected.]",
}
_WAITING_STATES = {
    a2a.TASK_STATE_INPUT_REQUIRED: "[It needs more. Ask anew, with all of it in one message.]",
    a2a.TASK_STATE_AUTH_REQUIRED: "[It wants a sign-in, which this room cannot give.]",
}
_REMARKS = _ENDINGS | _WAITING_STATES


class AgentRequest:
    """One message to a remote A2A agent, followed until it is answered or given up."""

    def __init__(self, agent: AgentAdded, token: str, clock: Clock) -> None:
        self._agent = agent
        self._token = token
        self._clock = clock
        self._task_id = ""
        self._has_id = asyncio.Event()
        self._state = a2a.TASK_STATE_UNSPECIFIED
        self._said = ""
        self._artifacts: dict[str, list[str]] = {}

    async def run(self, message: SendTaskRequest) -> Result:
        """Whatever holds the agent's words is a `Result`. An error that is raised has only ours."""
        name = self._agent.name
        try:
            async with single_origin_client(name, self._agent.url, self._token) as http:
                http.headers[HTTP_EXTENSION_HEADER] = EXTENSION
                await self._follow_or_cancel(await self._connect(http), _request(message))
        except (ToolError, MoothallError):
            raise
        except Exception as error:
            # The SDK lets all kinds through for an answer that is not A2A.
            return Result(f"[The call failed.]\n{_explained(name, error)}", True, source=name)
        artifacts = ("".join(pieces) for pieces in self._artifacts.values())
        text = "\n\n".join(filter(str.strip, [_REMARKS[self._state], self._said, *artifacts]))
        failed = self._state != a2a.TASK_STATE_COMPLETED
        return Result(text or "[It answered with nothing.]", failed, source=name)

    async def _connect(self, http: httpx.AsyncClient) -> Client:
        bindings: list[str] = [TransportProtocol.JSONRPC, TransportProtocol.HTTP_JSON]
        # Without `polling`, an agent that does not stream names its task too late to cancel it.
        config = ClientConfig(polling=True, httpx_client=http, supported_protocol_bindings=bindings)
        async with CancelScope() as scope:
            scope.cancel_after(CARD_SECONDS, self._too_slow(f"{CARD_SECONDS} s"), self._clock)
            return await ClientFactory(config).create_from_url(self._agent.url)

    async def _follow_or_cancel(self, client: Client, request: a2a.SendMessageRequest) -> None:
        following = asyncio.create_task(self._follow(client, request))
        try:
            async with CancelScope() as scope:
                late = self._too_slow(f"{ANSWER_SECONDS // 60} minutes")
                scope.cancel_after(ANSWER_SECONDS, late, self._clock)
                await asyncio.shield(following)
        finally:
            try:
                if self._state not in _ENDINGS:
                    await self._cancel(client, following)
            finally:
                following.cancel()
                await asyncio.gather(following, return_exceptions=True)

    async def _cancel(self, client: Client, following: asyncio.Task[None]) -> None:
        with suppress(Exception):
            async with asyncio.timeout(_CANCEL_SECONDS):
                # An abort can come between the message and the word of its task's id.
                await race(self._has_id.wait(), asyncio.wait([following]))
                if self._task_id:
                    await client.cancel_task(a2a.CancelTaskRequest(id=self._task_id))

    async def _follow(self, client: Client, request: a2a.SendMessageRequest) -> None:
        news = client.send_message(request)
        assert isinstance(news, AsyncGenerator)
        async with aclosing(news):
            async for each in news:
                self._take(each)
                if self._state in _REMARKS:
                    return
        if not self._task_id:
            raise ToolError(f"{self._agent.name} hung up without an answer.")
        while True:
            task = await client.get_task(a2a.GetTaskRequest(id=self._task_id, history_length=0))
            self._take(a2a.StreamResponse(task=task))
            if self._state in _REMARKS:
                return
            await self._clock.sleep(POLL_SECONDS)

    def _take(self, news: a2a.StreamResponse) -> None:
        match news.WhichOneof("payload"):
            case "message":
                self._state, self._said = a2a.TASK_STATE_COMPLETED, _text(news.message.parts, "\n")
            case "task":
                self._note(news.task.id, news.task.status)
                self._artifacts = {x.artifact_id: [_text(x.parts)] for x in news.task.artifacts}
            case "status_update":
                self._note(news.status_update.task_id, news.status_update.status)
            case "artifact_update":
                artifact = news.artifact_update.artifact
                pieces = self._artifacts.setdefault(artifact.artifact_id, [])
                if not news.artifact_update.append:
                    pieces.clear()
                pieces.append(_text(artifact.parts))

    def _note(self, task_id: str, status: a2a.TaskStatus) -> None:
        self._task_id, self._state = self._task_id or task_id, status.state
        self._said = _text(status.message.parts, "\n") or self._said
        self._has_id.set()

    def _too_slow(self, limit: str) -> Restricted:
        return Restricted(f"{self._agent.name} did not answer within {limit}.")


def _request(message: SendTaskRequest) -> a2a.SendMessageRequest:
    signature = base64.b64encode(message.signature.SerializeToString()).decode()
    sent = a2a.Message(
        message_id=message.message_id,
        role=a2a.ROLE_USER,
        parts=[a2a.Part(text=message.text)],
        metadata={EXTENSION: signature},
        extensions=[EXTENSION],
    )
    return a2a.SendMessageRequest(message=sent)


def _text(parts: Iterable[a2a.Part], between: str = "") -> str:
    def shown(part: a2a.Part) -> str:
        match part.WhichOneof("content"):
            case "text":
                return str(part.text)
            case "data":
                return MessageToJson(part.data, indent=None, ensure_ascii=False) + "\n"
        return "[A file, which was not fetched or opened.]\n"

    return between.join(map(shown, parts))


def _explained(name: str, error: Exception) -> str:
    match error.__cause__ or error:
        case httpx.RequestError() | httpx.InvalidURL() | SOCKSError():
            raise ToolError(
                f"{name} cannot be reached, or hung up. The host can check its URL, its "
                "certificate, and that it is running."
            )
        case httpx.HTTPStatusError(request=request, response=response):
            if request.url.path.endswith("agent-card.json"):
                raise ToolError(
                    f"{name} has no agent card (HTTP {response.status_code}). "
                    "The host can check its URL."
                )
            return f"HTTP {response.status_code}: {response.text}"
    return str(error) or type(error).__name__
