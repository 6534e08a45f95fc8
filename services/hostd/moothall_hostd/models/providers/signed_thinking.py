"""Decides which of the model's earlier thinking can be sent back to it.

Anthropic signs a thinking block together with all that came before it, and refuses the block once
any of that has changed. OpenAI's encrypted reasoning is valid only beside the items that it came
with, and Gemini's signatures may be refused by another model. Each accepts a history from which the
oldest thinking has been removed.
"""

import hashlib
import json

from moothall.v1 import events_pb2 as ev
from moothall_hostd.models import prompts
from moothall_hostd.models.model import ModelRequest

GEMINI_SIGNATURE = "thought_signature"
"""Gemini signs a text or a call, and the signature has this key in that part's details."""
_DIGEST_BYTES = 8


def is_signed(message: ev.MessageFinished) -> bool:
    """Other thinking, such as a local model's, is valid whatever comes before it."""
    parts: list[ev.Part | ev.ToolCall] = [*message.parts, *message.calls]
    return any(GEMINI_SIGNATURE in part.provider_details for part in parts) or any(
        message.provider == "anthropic"
        or thought.id.startswith("rs_")
        or '"anthropic-' in thought.provider_details  # OpenRouter's name for Claude's format.
        for thought in message.thoughts
    )


def check_prefix(signer: str, request: ModelRequest) -> tuple[bytes, int]:
    """The request's digest, to store with the reply, and where its valid signed thinking starts.

    `signer` names the model. Thinking that was signed under another name is not valid.
    """
    offered = [(tool.name, tool.description, tool.schema) for tool in request.tools]
    preamble = [signer, prompts.instructions_for(request.conversation[0]), offered]
    so_far, valid_from = hashlib.blake2b(_encoded(preamble), digest_size=_DIGEST_BYTES), 0
    for place, item in enumerate(request.conversation):
        if isinstance(item, ev.MessageFinished):
            is_intact = item.parts and item.prefix_digest == so_far.digest()
            if is_signed(item) and not is_intact:
                valid_from = place + 1
            calls = [(call.call_id, call.tool, call.arguments) for call in item.calls]
            so_far.update(_encoded([item.text, calls, prompts.CONTINUATIONS.get(item.cut_short)]))
        elif isinstance(item, ev.ToolFinished):
            so_far.update(_encoded([item.call_id, prompts.result_of(item)]))
        else:
            so_far.update(_encoded(prompts.worded(item)))
    return so_far.digest(), valid_from


def _encoded(value: object) -> bytes:
    return json.dumps(value).encode()
