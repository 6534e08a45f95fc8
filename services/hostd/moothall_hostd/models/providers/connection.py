"""Sets up pydantic-ai's model for each provider. Each library is loaded only if it is needed.

The libraries' own retries and read time-outs are off, because the runner's are shown in the room.
"""

import secrets

from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

_CONNECT_SECONDS = 10
_UNKNOWN_CLAUDE_OUTPUT_TOKENS = 32_000


class Connection:
    """A provider's model, with the settings that turn its prompt cache on."""

    model: Model
    caching: ModelSettings | None = None
    """Google and local servers reuse a repeated prefix unasked."""

    def try_other_api(self, failure: Exception) -> bool:
        """Change to the provider's other API, if it has one and the failure calls for it."""
        return False


class _Anthropic(Connection):
    def __init__(self, name: str, key: str, base_url: str | None) -> None:
        from anthropic import AsyncAnthropic, Timeout
        from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
        from pydantic_ai.profiles.anthropic import anthropic_model_profile
        from pydantic_ai.providers.anthropic import AnthropicProvider

        timeout = Timeout(None, connect=_CONNECT_SECONDS)
        client = AsyncAnthropic(api_key=key, base_url=base_url, max_retries=0, timeout=timeout)
        # This API alone must be told an output limit.
        limit = (anthropic_model_profile(name) or {}).get("anthropic_max_output_tokens")
        tokens = limit if isinstance(limit, int) else _UNKNOWN_CLAUDE_OUTPUT_TOKENS
        self.model = AnthropicModel(
            name,
            provider=AnthropicProvider(anthropic_client=client),
            settings=AnthropicModelSettings(max_tokens=tokens),
        )
        # The tools and instructions are marked too, as they outlast a summary or a /clear. Other
        # servers that speak this API know the mark on a block, and not the one on the request.
        self.caching = AnthropicModelSettings(
            anthropic_cache_tool_definitions=True,
            anthropic_cache_instructions=True,
            anthropic_cache=not base_url,
            anthropic_cache_messages=bool(base_url),
        )


class _Google(Connection):
    def __init__(self, name: str, key: str, base_url: str | None) -> None:
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        self.model = GoogleModel(name, provider=GoogleProvider(api_key=key, base_url=base_url))


class _OpenAI(Connection):
    """OpenAI's reasoning models take tools only by the Responses API, which most servers lack."""

    def __init__(self, name: str, key: str, base_url: str | None) -> None:
        from openai import AsyncOpenAI, Timeout
        from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
        from pydantic_ai.profiles.openai import OpenAIModelProfile
        from pydantic_ai.providers.openai import OpenAIProvider

        from moothall_hostd.models.providers.chat_completions import ChatCompletionsModel

        timeout = Timeout(None, connect=_CONNECT_SECONDS)
        client = AsyncOpenAI(api_key=key, base_url=base_url, max_retries=0, timeout=timeout)
        provider = OpenAIProvider(openai_client=client)
        settings = OpenAIResponsesModelSettings(openai_store=False)
        # An Azure deployment can have any name. If it asks for this API, it is a reasoning model.
        reasoning = OpenAIModelProfile(
            openai_supports_encrypted_reasoning_content=True, openai_supports_phase=True
        )
        chat = ChatCompletionsModel(name, provider=provider)
        is_known = not base_url or chat.profile.get("openai_supports_reasoning")
        self._responses = OpenAIResponsesModel(
            name, provider=provider, settings=settings, profile=None if is_known else reasoning
        )
        # For these a 404 is a wrong address or name, and not a reason to try the other API.
        needs_responses = chat.profile.get("thinking_enabled_by_default") and chat.profile.get(
            "openai_chat_function_tools_require_reasoning_off"
        )
        self._chat = chat if base_url and not needs_responses else None
        self.model = self._chat if self._chat and not is_known else self._responses
        if not base_url:
            # It takes a room's requests to the machine that has its cache, and tells nothing of it.
            cache_key = secrets.token_hex(16)
            self.caching = OpenAIResponsesModelSettings(openai_prompt_cache_key=cache_key)

    def try_other_api(self, failure: Exception) -> bool:
        if not (self._chat and isinstance(failure, ModelHTTPError)):
            return False
        if self.model is self._chat and "/v1/responses" in str(failure.body):
            self.model = self._responses
            return True
        if self.model is self._responses and failure.status_code in (404, 405, 501):
            self.model = self._chat
            return True
        return False


CONNECTIONS = {"anthropic": _Anthropic, "google": _Google, "openai": _OpenAI}
