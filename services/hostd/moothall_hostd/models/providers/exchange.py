"""One streamed request to a provider. pydantic-ai only translates: it runs no tool."""

from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from moothall.errors import Internal, storable
from moothall.v1.events_pb2 import MessageFinished, ToolFinished, Usage
from moothall_hostd.models import metering
from moothall_hostd.models.model import MAX_REPLY_BYTES, ModelRequest, OneShotRequest, too_long
from moothall_hostd.models.providers.connection import CONNECTIONS
from moothall_hostd.models.providers.failures import check_ending, explained, refuses_thinking
from moothall_hostd.models.providers.signed_thinking import check_prefix
from moothall_hostd.models.providers.transcript import to_event, to_messages
from moothall_hostd.tools.spec import ToolSpec


def _definition(tool: ToolSpec) -> ToolDefinition:
    return ToolDefinition(
        name=tool.name,
        description=tool.description,
        parameters_json_schema=tool.schema,
        strict=False,
    )


class Exchange:
    """Sends requests to one model of a provider, and meters them."""

    def __init__(
        self, provider: str, name: str, key: str, base_url: str | None, key_advice: str
    ) -> None:
        self._key_advice = key_advice
        self._connection = CONNECTIONS[provider](name, key, base_url)
        self._name = name
        self._base_url = base_url
        self._refusals = 0
        """How often thinking was refused. It is in the prefix, so each drops all that is older."""
        # Loads the price list in this thread, since a cancelled request cannot wait for one.
        self._priced(Usage())

    async def reply(self, request: ModelRequest) -> MessageFinished:
        try:
            try:
                message = await self._send(request)
            except AgentRunError as failure:
                if refuses_thinking(failure):
                    self._refusals += 1
                elif not self._connection.try_other_api(failure):
                    raise
                message = await self._send(request)
        except AgentRunError as failure:
            raise explained(failure, self._key_advice) from None
        # After a tool's result a model may have nothing to add, but a prompt is owed an answer.
        last = request.conversation[-1]
        is_owed = not isinstance(last, ToolFinished | MessageFinished | OneShotRequest)
        if is_owed and not (message.text.strip() or message.calls or message.cut_short):
            raise Internal(
                "The model's reply was empty. Prompt again. A local server can answer so when the "
                "context is too long for it: the host should then set --context-tokens.",
                reason="empty_reply",
            )
        return message

    async def _send(self, request: ModelRequest) -> MessageFinished:
        conversation = request.conversation
        signer = f"{self._name} {self._base_url} {self._refusals}"
        digest, valid_from = check_prefix(signer, request)
        parameters = ModelRequestParameters(function_tools=list(map(_definition, request.tools)))
        # Writing to a cache costs extra, and nothing would read a summary's or a briefing's.
        settings = None if isinstance(conversation[0], OneShotRequest) else self._connection.caching
        size, stream, is_whole, was_refused = 0, None, False, False
        try:
            async with model_request_stream(
                self._connection.model,
                to_messages(conversation, valid_from),
                model_settings=settings,
                model_request_parameters=parameters,
            ) as stream:
                async for event in stream:
                    text, other = _news(event)
                    size += len(text.encode()) + len(other)
                    if size > MAX_REPLY_BYTES:
                        raise too_long()
                    request.on_text(text)
            response = stream.get()
            is_whole = "finish_reason" in (response.provider_details or {})
        except AgentRunError:
            was_refused = stream is None
            raise
        finally:
            if not was_refused:
                reported = stream.get().usage if stream else RequestUsage()
                sent = metering.size_of(request)
                usage = self._priced(metering.measure(reported, sent, size, is_whole=is_whole))
                request.on_spent(usage)
        cut, message = check_ending(response), to_event(response)
        message.prefix_digest = digest
        if cut:
            message = MessageFinished(text=message.text, cut_short=cut)
        if not usage.estimated:
            message.usage.CopyFrom(usage)
        return message

    def _priced(self, usage: Usage) -> Usage:
        """Another server's prices are not known."""
        if not self._base_url:
            metering.add_price(usage, self._connection.model.system, self._name)
        return usage


def _news(event: object) -> tuple[str, str]:
    """What an event adds to the message's text, and to the rest of it."""
    match event:
        case (
            ai.PartStartEvent(part=ai.TextPart(content=text))
            | ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text))
        ):
            return storable(text), ""
        case (
            ai.PartDeltaEvent(
                delta=ai.ToolCallPartDelta(args_delta=str(other))
                | ai.ThinkingPartDelta(content_delta=str(other))
            )
            | ai.PartStartEvent(part=ai.ThinkingPart(content=other))
        ):
            return "", other
        case ai.PartStartEvent(part=ai.ToolCallPart(args=arguments)):
            return "", str(arguments or "")
    return "", ""
