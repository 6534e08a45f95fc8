"""One streamed request to a provider. pydantic-ai only translates: it runs no tool."""

import asyncio
import textwrap
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from pydantic_ai import exceptions as failures
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from moothall.errors import (
    Internal,
    Invalid,
    MoothallError,
    NotFound,
    Restricted,
    Unauthenticated,
    storable,
)
from moothall.v1.events_pb2 import MessageFinished
from moothall_hostd.agent.model import (
    MAX_REPLY_BYTES,
    OVERFLOW,
    Passing,
    Shown,
    too_long,
)
from moothall_hostd.agent.transcript import to_event, to_messages
from moothall_hostd.tools.offer import Offer

_LATER = "Prompt again in a while."
# The provider's failure, our error for it, whether to retry, and what the reader can do.
_FAILURES: tuple[tuple[type[Exception], type[MoothallError], bool, str], ...] = (
    (failures.ModelAuthenticationError, Unauthenticated, False, "The host should check the key."),
    (failures.ModelNotFoundError, NotFound, False, "The host should check --model and --base-url."),
    (failures.ModelQuotaExceededError, Restricted, False, "The host should check their account."),
    (failures.ModelContextWindowExceededError, Restricted, False, "The host can /clear it."),
    (
        failures.ModelRequestRejectedError,
        Invalid,
        False,
        "The host can /clear, or try another model.",
    ),
    (failures.ModelEmptyResponseError, Internal, False, "Prompt again."),
    (failures.ModelRateLimitError, Restricted, True, _LATER),
    (failures.ModelConnectionError, Internal, True, "The host should check that it is reachable."),
    (failures.ModelAPIError, Internal, True, _LATER),
    (failures.AgentRunError, Internal, False, "Prompt again."),
)


def _connect(provider: str, name: str, key: str, base_url: str | None) -> Model:
    """The clients' own retries are off, because ours are visible in the room."""
    if provider == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AsyncAnthropic(api_key=key, base_url=base_url, max_retries=0)
        return AnthropicModel(
            name,
            provider=AnthropicProvider(anthropic_client=anthropic),
            # Every turn sends the whole conversation again, which costs far less from the cache.
            settings=AnthropicModelSettings(max_tokens=32_000, anthropic_cache=not base_url),
        )
    if provider == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(name, provider=GoogleProvider(api_key=key, base_url=base_url))

    from openai import AsyncOpenAI
    from pydantic_ai.models import openai as openai_models
    from pydantic_ai.providers.openai import OpenAIProvider

    openai = OpenAIProvider(
        openai_client=AsyncOpenAI(api_key=key, base_url=base_url, max_retries=0)
    )
    if base_url:
        return openai_models.OpenAIChatModel(name, provider=openai)
    # OpenAI's reasoning models take tools only by the Responses API. It accepts earlier reasoning
    # only amid the very items that it came with, which the log does not keep apart.
    settings = openai_models.OpenAIResponsesModelSettings(
        openai_store=False, openai_send_reasoning_ids=False
    )
    return openai_models.OpenAIResponsesModel(name, provider=openai, settings=settings)


def _definition(tool: Offer) -> ToolDefinition:
    return ToolDefinition(
        name=tool.name,
        description=tool.description,
        parameters_json_schema=tool.schema,
        strict=False,
    )


class Exchange:
    def __init__(self, provider: str, name: str, key: str, base_url: str | None) -> None:
        self._model = _connect(provider, name, key, base_url)
        self._name = name
        self._has_list_price = not base_url

    async def reply(
        self,
        conversation: Sequence[Shown],
        on_text: Callable[[str], None],
        tools: Sequence[Offer] = (),
    ) -> MessageFinished:
        size = 0
        parameters = ModelRequestParameters(function_tools=list(map(_definition, tools)))
        try:
            async with model_request_stream(
                self._model, to_messages(conversation), model_request_parameters=parameters
            ) as stream:
                async for event in stream:
                    text, other = _news(event)
                    size += len(text.encode()) + len(other)
                    if size > MAX_REPLY_BYTES:
                        raise too_long()
                    if text:
                        on_text(text)
                response = stream.get()
        except failures.AgentRunError as failure:
            raise _explained(failure) from None
        message = to_event(response)
        if self._has_list_price and message.HasField("usage"):
            with suppress(LookupError):
                price = await asyncio.to_thread(replace(response, model_name=self._name).cost)
                message.usage.cost_usd = float(price.total_price)
        return message


def _news(event: object) -> tuple[str, str]:
    """What an event adds to the message's text, and to the rest of it."""
    match event:
        case (
            ai.PartStartEvent(part=ai.TextPart(content=text))
            | ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text))
        ):
            return storable(text), ""
        case ai.PartDeltaEvent(
            delta=ai.ToolCallPartDelta(args_delta=str(other))
            | ai.ThinkingPartDelta(content_delta=str(other))
        ):
            return "", other
    return "", ""


def _explained(failure: Exception) -> Exception:
    kind, passing, advice = next(row[1:] for row in _FAILURES if isinstance(failure, row[0]))
    # Cut between words, since half of a key would get past the redactor.
    said = textwrap.shorten(str(failure), 400, placeholder="...", break_on_hyphens=False)
    overflowed = isinstance(failure, failures.ModelContextWindowExceededError)
    reason = OVERFLOW if overflowed else "model_failed"
    error = kind(f"The model failed: {said.rstrip('.')}. {advice}", reason=reason)
    return Passing(error, getattr(failure, "retry_after", None)) if passing else error
