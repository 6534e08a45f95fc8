"""One streamed request to a provider. pydantic-ai only translates: it runs no tool."""

import secrets
import textwrap
from collections.abc import Callable, Sequence

from pydantic_ai import exceptions as failures
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from moothall.errors import (
    Internal,
    Invalid,
    MoothallError,
    NotFound,
    Restricted,
    Unauthenticated,
    storable,
)
from moothall.v1.events_pb2 import MessageFinished, Usage
from moothall_hostd.agent import metering
from moothall_hostd.agent.model import (
    MAX_REPLY_BYTES,
    OVERFLOW,
    Aside,
    OnSpent,
    Passing,
    Shown,
    too_long,
    unheeded,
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
            settings=AnthropicModelSettings(max_tokens=32_000),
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


def _caching(provider: str, base_url: str | None) -> ModelSettings | None:
    """Every turn sends the whole conversation again, which costs far less from the cache."""
    if provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModelSettings

        # The tools and instructions are marked too, as they outlast a summary or a /clear. Other
        # servers that speak this API know the mark on a block, and not the one on the request.
        return AnthropicModelSettings(
            anthropic_cache_tool_definitions=True,
            anthropic_cache_instructions=True,
            anthropic_cache=not base_url,
            anthropic_cache_messages=bool(base_url),
        )
    if provider == "openai" and not base_url:
        from pydantic_ai.models.openai import OpenAIResponsesModelSettings

        # It takes a room's requests to the machine that has its cache, and tells nothing of it.
        return OpenAIResponsesModelSettings(openai_prompt_cache_key=secrets.token_hex(16))
    # Google and local servers reuse a repeated prefix unasked.
    return None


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
        self._caching = _caching(provider, base_url)
        # Loads the price list in this thread, since a cancelled request cannot wait for one.
        self._priced(Usage())

    async def reply(
        self,
        conversation: Sequence[Shown],
        on_text: Callable[[str], None],
        tools: Sequence[Offer] = (),
        on_spent: OnSpent = unheeded,
    ) -> MessageFinished:
        parameters = ModelRequestParameters(function_tools=list(map(_definition, tools)))
        # Writing to a cache costs extra, and nothing would read a summary's or a briefing's.
        settings = None if isinstance(conversation[0], Aside) else self._caching
        size, stream, is_whole, was_refused = 0, None, False, False
        try:
            async with model_request_stream(
                self._model,
                to_messages(conversation),
                model_settings=settings,
                model_request_parameters=parameters,
            ) as stream:
                async for event in stream:
                    text, other = _news(event)
                    size += len(text.encode()) + len(other)
                    if size > MAX_REPLY_BYTES:
                        raise too_long()
                    if text:
                        on_text(text)
            is_whole = True
        except failures.AgentRunError as failure:
            was_refused = stream is None
            raise _explained(failure) from None
        finally:
            if not was_refused:
                reported = stream.get().usage if stream else RequestUsage()
                sent = metering.size_of(conversation, tools)
                usage = self._priced(metering.measure(reported, sent, size, is_whole=is_whole))
                on_spent(usage)
        message = to_event(stream.get())
        if not usage.estimated:
            message.usage.CopyFrom(usage)
        return message

    def _priced(self, usage: Usage) -> Usage:
        if self._has_list_price:
            metering.add_price(usage, self._model.system, self._name)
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


def _explained(failure: Exception) -> Exception:
    kind, passing, advice = next(row[1:] for row in _FAILURES if isinstance(failure, row[0]))
    # Cut between words, since half of a key would get past the redactor.
    said = textwrap.shorten(str(failure), 400, placeholder="...", break_on_hyphens=False)
    overflowed = isinstance(failure, failures.ModelContextWindowExceededError)
    reason = OVERFLOW if overflowed else "model_failed"
    error = kind(f"The model failed: {said.rstrip('.')}. {advice}", reason=reason)
    return Passing(error, getattr(failure, "retry_after", None)) if passing else error
