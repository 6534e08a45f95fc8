"""The room's conversation as pydantic-ai's messages, and a model's response as our event."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai import messages as ai
from pydantic_core import from_json

from moothall.errors import storable
from moothall.v1 import events_pb2 as ev
from moothall_hostd.models.model import ModelInput
from moothall_hostd.models.prompts import CONTINUATIONS, instructions_for, result_of, worded
from moothall_hostd.models.providers.signed_thinking import GEMINI_SIGNATURE, is_signed


def to_messages(conversation: Sequence[ModelInput], valid_from: int) -> list[ai.ModelMessage]:
    """Signed thinking is left out of the items before the one at `valid_from`."""
    messages: list[ai.ModelMessage] = []

    def request(part: ai.ModelRequestPart) -> None:
        if messages and isinstance(messages[-1], ai.ModelRequest):
            messages[-1].parts = [*messages[-1].parts, part]
        else:
            messages.append(ai.ModelRequest([part], instructions=instructions_for(conversation[0])))

    for place, item in enumerate(conversation):
        if isinstance(item, ev.MessageFinished):
            if parts := list(_parts(item, is_stale=place < valid_from)):
                messages.append(ai.ModelResponse(parts, provider_name=item.provider or None))
            if continuation := CONTINUATIONS.get(item.cut_short):
                request(ai.UserPromptPart(continuation))
        elif isinstance(item, ev.ToolFinished):
            request(ai.ToolReturnPart(item.tool, result_of(item), item.call_id))
        else:
            request(ai.UserPromptPart(worded(item)))
    return messages


def _parts(message: ev.MessageFinished, *, is_stale: bool) -> Iterator[ai.ModelResponsePart]:
    provider = message.provider or None
    drops_thinking = is_stale and is_signed(message)
    dropped = GEMINI_SIGNATURE if drops_thinking else ""
    thoughts, calls, start = iter(message.thoughts), iter(message.calls), 0
    for part in message.parts or _default_order(message):
        # OpenAI refuses an item's id without the reasoning that came before that item.
        item_id = None if drops_thinking else part.id or None
        if part.kind == ev.PART_KIND_TEXT:
            text, start = message.text[start : start + part.characters], start + part.characters
            if text.strip():
                details = _decoded(part.provider_details, without=dropped)
                yield ai.TextPart(
                    text, id=item_id, provider_name=provider, provider_details=details
                )
        elif part.kind == ev.PART_KIND_CALL:
            call = next(calls)
            yield ai.ToolCallPart(
                call.tool,
                # Broken arguments go back as none, or a provider would refuse every later request.
                _arguments(call) or {},
                call.call_id,
                id=item_id,
                provider_name=provider,
                provider_details=_decoded(call.provider_details, without=dropped),
            )
        elif not drops_thinking:
            thought = next(thoughts)
            yield ai.ThinkingPart(
                thought.text,
                id=thought.id or None,
                signature=thought.signature or None,
                provider_name=provider,
                provider_details=_decoded(thought.provider_details),
            )


def _default_order(message: ev.MessageFinished) -> list[ev.Part]:
    return [
        *[ev.Part(kind=ev.PART_KIND_THOUGHT)] * len(message.thoughts),
        ev.Part(kind=ev.PART_KIND_TEXT, characters=len(message.text)),
        *[ev.Part(kind=ev.PART_KIND_CALL)] * len(message.calls),
    ]


def _decoded(details: str, *, without: str = "") -> dict[str, Any] | None:
    decoded = json.loads(details or "{}")
    return {key: value for key, value in decoded.items() if key != without} or None


def _arguments(call: ev.ToolCall) -> dict[str, Any] | None:
    try:
        arguments = from_json(call.arguments or "{}", allow_inf_nan=False)
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


def to_event(response: ai.ModelResponse) -> ev.MessageFinished:
    message, texts = ev.MessageFinished(provider=response.provider_name), []
    for part in response.parts:
        details = getattr(part, "provider_details", None)
        encoded = json.dumps(details, default=str) if details else ""
        if isinstance(part, ai.TextPart):
            texts.append(storable(part.content))
            message.parts.add(
                kind=ev.PART_KIND_TEXT,
                characters=len(texts[-1]),
                id=part.id,
                provider_details=encoded,
            )
        elif isinstance(part, ai.ThinkingPart):
            message.parts.add(kind=ev.PART_KIND_THOUGHT)
            message.thoughts.add(
                text=storable(part.content),
                id=part.id,
                signature=part.signature,
                provider_details=encoded,
            )
        elif isinstance(part, ai.ToolCallPart):
            arguments = part.args if isinstance(part.args, str) else json.dumps(part.args or {})
            message.parts.add(kind=ev.PART_KIND_CALL, id=part.id)
            message.calls.add(
                call_id=storable(part.tool_call_id),
                tool=storable(part.tool_name),
                # Escaped and not replaced, so that the call is refused and not run with a "?".
                arguments=arguments.encode(errors="backslashreplace").decode(),
                provider_details=encoded,
            )
    message.text = "".join(texts)
    if any(_arguments(call) is None for call in message.calls):
        # It will not go back as the model wrote it.
        message.ClearField("parts")
    return message
