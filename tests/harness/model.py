"""A scripted model: an HTTP server that streams as OpenAI, Anthropic and Google do."""

import asyncio
import itertools
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

from moothall.address import Address
from moothall.serving import serve_http


@dataclass
class Call:
    tool: str
    arguments: str
    id: str | None = "call_1"


@dataclass
class Thought:
    text: str
    signature: str


@dataclass
class Failure:
    """An HTTP error if it comes first in a reply, and otherwise an error in mid-stream."""

    status: int
    message: str = "the provider is unwell"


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


def call(tool, **arguments):
    return Call(tool, json.dumps(arguments))


def _event(data, name=None):
    return (f"event: {name}\n" if name else "") + f"data: {json.dumps(data)}\n\n"


def _openai(parts):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        return _event(head | {"choices": [choice]})

    yield chunk({"role": "assistant", "tool_calls": []})
    for index, part in enumerate(parts):
        match part:
            case str():
                yield chunk({"content": part})
            case Call(tool, arguments, call_id):
                start = {"name": tool, "arguments": arguments[:5]}
                yield chunk({"tool_calls": [{"index": index, "id": call_id, "function": start}]})
                rest = {"arguments": arguments[5:]}
                yield chunk({"tool_calls": [{"index": index, "function": rest}]})
            case Failure():
                yield _event({"error": {"message": part.message, "type": "server_error"}})
                return
            case _:
                yield part
    # As local servers do: "stop" even after calls, and no usage.
    yield chunk({}, "stop")
    yield "data: [DONE]\n\n"


def _openai_responses(parts):
    numbers = itertools.count()

    def event(kind, **data):
        return _event({"type": f"response.{kind}", "sequence_number": next(numbers), **data})

    response = {"id": "r", "object": "response", "created_at": 1, "model": "m", "output": []}
    yield event("created", response=response)
    for index, part in enumerate(parts):
        place = {"item_id": f"item_{index}", "output_index": index}
        match part:
            case str():
                yield event("output_text.delta", **place, content_index=0, delta=part, logprobs=[])
            case Thought(_, signature):
                item = {"type": "reasoning", "id": "rs_1", "summary": []}
                signed = item | {"encrypted_content": signature}
                yield event("output_item.added", output_index=index, item=item)
                yield event("output_item.done", output_index=index, item=signed)
            case Call(tool, arguments, call_id):
                item = {"type": "function_call", "id": place["item_id"], "call_id": call_id}
                item |= {"name": tool, "arguments": ""}
                yield event("output_item.added", output_index=index, item=item)
                yield event("function_call_arguments.delta", **place, delta=arguments)
    yield event("completed", response=response | {"status": "completed"})


def _anthropic(parts):
    def event(kind, **data):
        return _event({"type": kind, **data}, kind)

    usage = {"input_tokens": 11, "output_tokens": 1}
    if parts and isinstance(parts[0], Cached):
        cached, *parts = parts
        usage["cache_read_input_tokens"] = cached.read
        usage["cache_creation_input_tokens"] = cached.written
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    yield event("message_start", message=message | {"usage": usage})
    for index, part in enumerate(parts):
        match part:
            case str():
                block, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": part}]
            case Thought(text, signature):
                block = {"type": "thinking", "thinking": "", "signature": ""}
                deltas = [
                    {"type": "thinking_delta", "thinking": text},
                    {"type": "signature_delta", "signature": signature},
                ]
            case Call(tool, arguments, call_id):
                block = {"type": "tool_use", "id": call_id, "name": tool, "input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": arguments}]
            case Failure():
                yield event("error", error={"type": "overloaded_error", "message": part.message})
                return
            case _:
                yield part
                continue
        yield event("content_block_start", index=index, content_block=block)
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 7})
    yield event("message_stop")


def _google(parts):
    def chunk(part, **more):
        candidate = {"content": {"role": "model", "parts": [part]}, **more}
        usage = {"promptTokenCount": 11, "candidatesTokenCount": 7}
        return _event({"candidates": [candidate], "modelVersion": "m", "usageMetadata": usage})

    signed = {}
    for part in parts:
        match part:
            case str():
                yield chunk({"text": part})
            case Thought(_, signature):
                signed = {"thoughtSignature": signature}
            case Call(tool, arguments):
                yield chunk(
                    {"functionCall": {"name": tool, "args": json.loads(arguments)}} | signed
                )
            case Failure():
                yield _event({"error": {"code": part.status, "message": part.message}})
                return
            case _:
                yield part
    yield chunk({"text": ""}, finishReason="STOP")


class ScriptedModel:
    """Gives its replies in turn, and then says "done". A reply is a part or a list of parts."""

    def __init__(self, replies):
        self.replies = list(replies)
        self.requests = []
        self.headers = []
        self.url = ""

    def base_url(self, provider):
        return f"{self.url}/v1" if provider == "openai" else self.url

    def told(self):
        """The contents of the tool results in the latest OpenAI request."""
        return [each["content"] for each in self.requests[-1]["messages"] if each["role"] == "tool"]

    def route(self, path, dialect):
        async def answer(request):
            self.requests.append(await request.json())
            self.headers.append(request.headers)
            reply = self.replies.pop(0) if self.replies else "done"
            parts = reply if isinstance(reply, list) else [reply]
            if parts and isinstance(parts[0], Failure):
                kind = "invalid_request_error" if parts[0].status == 400 else "error"
                error = {"message": parts[0].message, "code": parts[0].status, "type": kind}
                return JSONResponse({"error": error}, parts[0].status)
            return StreamingResponse(_paced(dialect(parts)), media_type="text/event-stream")

        return Route(path, answer, methods=["POST"])


async def _paced(pieces):
    for piece in pieces:
        if isinstance(piece, Pause):
            piece.reached.set()
            await piece.go_on.wait()
        else:
            yield piece


@asynccontextmanager
async def serve_model(replies=()):
    model = ScriptedModel(replies)
    routes = [
        model.route("/v1/chat/completions", _openai),
        model.route("/v1/responses", _openai_responses),
        model.route("/v1/messages", _anthropic),
        model.route("/v1beta/models/{name}", _google),
    ]
    async with serve_http(Address("127.0.0.1", 0), routes, CollectorRegistry(), None) as address:
        model.url = f"http://{address}"
        yield model
