"""What a scripted reply is made of, and what every provider's server has in common."""

import asyncio
import json
from dataclasses import dataclass, field


@dataclass
class Call:
    tool: str
    arguments: str
    id: str | None = "call_1"
    index: int | None = None
    """For Chat Completions, in place of the call's place in the reply."""


@dataclass
class Thought:
    text: str
    signature: str


@dataclass
class Stop:
    """Last in a reply: why it ends, if not normally.

    Each provider has its own word for "refusal", "length", "window" and "malformed". With "cut",
    the stream ends with no reason. Any other reason is sent as it is.
    """

    reason: str


@dataclass
class Failure:
    """An HTTP error if it comes first in a reply, and otherwise an error in mid-stream."""

    status: int
    message: str = "the provider is unwell"
    body: object = None
    """The whole body, in place of the provider's usual one."""


@dataclass
class Cached:
    """First in an Anthropic reply: the tokens that it read from the cache and wrote to it."""

    read: int
    written: int


@dataclass
class Pause:
    """End the text before it with a space: hostd holds back what may begin the room's hex key."""

    reached: asyncio.Event = field(default_factory=asyncio.Event)
    go_on: asyncio.Event = field(default_factory=asyncio.Event)


class Comment:
    """A keep-alive line in the stream, as proxies send."""


class Refused(Exception):
    """A request that the real server answers with status 400."""


def call(tool, **arguments):
    return Call(tool, json.dumps(arguments))


def require(condition, message):
    if not condition:
        raise Refused(message)


def sse(data, name=None):
    return (f"event: {name}\n" if name else "") + f"data: {json.dumps(data)}\n\n"


def split_stop(parts, names):
    """The parts without a `Stop`, and the provider's word for it. None is a cut stream."""
    has_calls = any(isinstance(part, Call) for part in parts)
    reason = "calls" if has_calls else "end"
    if parts and isinstance(parts[-1], Stop):
        parts, reason = parts[:-1], parts[-1].reason
    return parts, None if reason == "cut" else names.get(reason, reason)


class Dialect:
    """One API of one scripted server. It remembers what it has issued."""

    def __init__(self):
        self._call_ids = set()

    def check(self, request):
        raise NotImplementedError

    def stream(self, request, parts):
        raise NotImplementedError

    def error(self, status, message):
        kind = "invalid_request_error" if status == 400 else "error"
        return {"error": {"message": message, "code": status, "type": kind}}

    def wrong_key(self, key):
        return Failure(401, f"Incorrect API key provided: {key[:8]}***{key[-4:]}.")

    def unique(self, call_id):
        """A hosted provider never repeats a call's id."""
        if call_id in self._call_ids:
            call_id = f"{call_id}_{len(self._call_ids)}"
        self._call_ids.add(call_id)
        return call_id
