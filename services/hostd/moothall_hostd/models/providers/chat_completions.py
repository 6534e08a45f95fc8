"""pydantic-ai's Chat Completions model, extended for servers that are not OpenAI's own."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from openai.types.chat import ChatCompletionAssistantMessageParam
from openai.types.chat.chat_completion_chunk import Choice
from pydantic_ai.messages import ModelResponseStreamEvent, ThinkingPart
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse

# For each type of OpenRouter's `reasoning_details`: the fields with its text and its signature.
_DETAIL_FIELDS = {
    "reasoning.text": ("text", "signature"),
    "reasoning.summary": ("summary", ""),
    "reasoning.encrypted": ("", "data"),
}


@dataclass
class _Stream(OpenAIStreamedResponse):
    _open_calls: dict[int, tuple[int, str | None]] = field(default_factory=dict, init=False)
    """By the server's index: our number for the latest call there, and its id."""
    _call_count: int = field(default=0, init=False)

    def _map_tool_call_delta(self, choice: Choice) -> Iterable[ModelResponseStreamEvent]:
        """Ollama gives every call the index 0, so a name with a new id also starts a call."""
        for delta in choice.delta.tool_calls or ():
            latest = self._open_calls.get(delta.index)
            is_named = bool(delta.function and delta.function.name)
            if latest is None or (is_named and delta.id and delta.id != latest[1]):
                latest = self._open_calls[delta.index] = self._call_count, delta.id
                self._call_count += 1
            delta.index = latest[0]
        return super()._map_tool_call_delta(choice)

    def _map_thinking_delta(self, choice: Choice) -> Iterable[ModelResponseStreamEvent]:
        given = getattr(choice.delta, "reasoning_details", None) or ()
        details = [dict(each) for each in given if each.get("type") in _DETAIL_FIELDS]
        if not details:
            yield from super()._map_thinking_delta(choice)
        for detail in details:
            text, signature = (detail.pop(name, None) for name in _DETAIL_FIELDS[detail["type"]])
            # Text comes in pieces. Encrypted data comes whole, and each is a part of its own.
            whole = signature if detail["type"] == "reasoning.encrypted" else None
            yield from self._parts_manager.handle_thinking_delta(
                vendor_part_id=(detail["type"], detail.get("index"), whole),
                content=text or "",
                signature=signature or None,
                provider_name=self.provider_name,
                provider_details=detail,
            )


class ChatCompletionsModel(OpenAIChatModel):
    """The Chat Completions API, with Ollama's tool calls and OpenRouter's reasoning."""

    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _Stream

    @dataclass
    class _MapModelResponseContext(OpenAIChatModel._MapModelResponseContext):
        details: list[dict[str, Any]] = field(default_factory=list)

        def _map_response_thinking_part(self, item: ThinkingPart) -> None:
            detail = item.provider_details or {}
            if names := _DETAIL_FIELDS.get(detail.get("type", "")):
                values = zip(names, (item.content, item.signature), strict=True)
                self.details.append(detail | {x: y for x, y in values if x and y is not None})
            else:
                super()._map_response_thinking_part(item)

        def _into_message_param(self) -> ChatCompletionAssistantMessageParam | None:
            message = super()._into_message_param()
            if message and self.details:
                message["reasoning_details"] = self.details  # type: ignore[typeddict-unknown-key]
            return message
