"""The room's conversation as pydantic-ai's messages, and a model's response as our event."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic_ai import messages as ai
from pydantic_core import from_json

from moothall.errors import storable
from moothall.v1 import events_pb2 as ev
from moothall_hostd.agent.model import Shown
from moothall_hostd.agent.wording import instructions_for, result_of, worded


def to_messages(conversation: Sequence[Shown]) -> list[ai.ModelMessage]:
    messages: list[ai.ModelMessage] = []
    for turn in conversation:
        if isinstance(turn, ev.MessageFinished):
            messages.append(_response(turn))
            continue
        part = (
            ai.ToolReturnPart(turn.tool, result_of(turn), turn.call_id)
            if isinstance(turn, ev.ToolFinished)
            else ai.UserPromptPart(worded(turn))
        )
        if messages and isinstance(messages[-1], ai.ModelRequest):
            messages[-1].parts = [*messages[-1].parts, part]
        else:
            messages.append(ai.ModelRequest([part], instructions=instructions_for(turn)))
    return messages


def _response(message: ev.MessageFinished) -> ai.ModelResponse:
    provider = message.provider or None
    parts: list[ai.ModelResponsePart] = [
        ai.ThinkingPart(
            thought.text,
            id=thought.id or None,
            signature=thought.signature or None,
            provider_name=provider,
            provider_details=json.loads(thought.provider_details or "null"),
        )
        for thought in message.thoughts
    ]
    if message.text.strip():
        parts.append(ai.TextPart(message.text))
    parts += [
        ai.ToolCallPart(
            call.tool,
            _arguments(call),
            call.call_id,
            provider_name=provider,
            provider_details=json.loads(call.provider_details or "null"),
        )
        for call in message.calls
    ]
    return ai.ModelResponse(parts, provider_name=provider)


def _arguments(call: ev.ToolCall) -> dict[str, Any]:
    """Broken arguments go back as none, since a provider would refuse every later request."""
    try:
        arguments = from_json(call.arguments, allow_inf_nan=False)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def to_event(response: ai.ModelResponse) -> ev.MessageFinished:
    message = ev.MessageFinished(provider=response.provider_name)
    for part in response.parts:
        details = getattr(part, "provider_details", None)
        encoded = json.dumps(details, default=str) if details else ""
        if isinstance(part, ai.TextPart):
            message.text += storable(part.content)
        elif isinstance(part, ai.ThinkingPart):
            message.thoughts.add(
                text=storable(part.content),
                id=part.id,
                signature=part.signature,
                provider_details=encoded,
            )
        elif isinstance(part, ai.ToolCallPart):
            arguments = part.args if isinstance(part.args, str) else json.dumps(part.args or {})
            message.calls.add(
                call_id=storable(part.tool_call_id),
                tool=storable(part.tool_name),
                # Escaped and not replaced, so that the call is refused and not run with a "?".
                arguments=arguments.encode(errors="backslashreplace").decode(),
                provider_details=encoded,
            )
    return message
