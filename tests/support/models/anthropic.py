"""Anthropic's Messages API.

https://platform.claude.com/docs/en/build-with-claude/preserved-thinking
https://platform.claude.com/docs/en/build-with-claude/preserved-thinking/fix-bound-to-a-different-conversation
https://platform.claude.com/docs/en/build-with-claude/handling-stop-reasons
"""

import json
from itertools import groupby

from support.models.parts import Cached, Call, Dialect, Failure, Thought, require, split_stop, sse

MAX_OUTPUT_TOKENS = {"claude-haiku-4-5": 64_000}
_USUAL_MAX_OUTPUT_TOKENS = 128_000
_STOPS = {
    "end": "end_turn",
    "calls": "tool_use",
    "length": "max_tokens",
    "window": "model_context_window_exceeded",
}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Messages(Dialect):
    def __init__(self):
        super().__init__()
        self._issued = set()
        """For each thinking block: its signature, its text, its prefix, and the block before it."""

    def error(self, status, message):
        kind = _ERROR_TYPES.get(status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def wrong_key(self, key):
        return Failure(401, "invalid x-api-key")

    def check(self, request):
        most = MAX_OUTPUT_TOKENS.get(request["model"], _USUAL_MAX_OUTPUT_TOKENS)
        require(request["max_tokens"] <= most, f"max_tokens: {request['max_tokens']} > {most}")
        for message in request["messages"]:
            require(message["content"] or message["role"] == "system", "content must not be empty")
        for _, block in _blocks(request):
            require(block.get("text", "none").strip(), "text blocks must contain non-whitespace")
        _check_calls(request)
        binding = request.get("thinking", {}).get("block_binding", {})
        if binding.get("prefix_mismatch_behavior") != "drop_block":
            self._check_thinking(request)

    def _check_thinking(self, request):
        prefix, previous = _standing(request), None
        for role, block in _blocks(request):
            if block["type"] != "thinking":
                prefix += _canonical(role, block)
                continue
            signed = block["signature"], block["thinking"]
            known = [issued for issued in self._issued if issued[:2] == signed]
            require(known, "Invalid `signature` in `thinking` block")
            # The oldest blocks may be left out, but none between two that are sent.
            require(
                any(x[2] == prefix and previous in (None, x[3]) for x in known),
                "Invalid `signature` in `thinking` block. The block is bound to a different "
                "conversation. Remove the block, or set "
                '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".',
            )
            previous = block["signature"]

    def stream(self, request, parts):
        def event(kind, **data):
            return sse({"type": kind, **data}, kind)

        parts, stop = split_stop(parts, _STOPS)
        usage = {"input_tokens": 11, "output_tokens": 1}
        if parts and isinstance(parts[0], Cached):
            cached, *parts = parts
            usage["cache_read_input_tokens"] = cached.read
            usage["cache_creation_input_tokens"] = cached.written
        # Claude Code joins replies that have the same id, and replays thinking only to its model.
        message = {"id": self.unique("msg"), "model": request["model"], "content": []}
        message |= {"type": "message", "role": "assistant"}
        yield event("message_start", message=message | {"usage": usage})
        prefix, previous = _standing(request), None
        for role, block in _blocks(request):
            previous = block.get("signature", previous)
            prefix += "" if block["type"] == "thinking" else _canonical(role, block)
        for index, part in enumerate(parts):
            match part:
                case str():
                    block = {"type": "text", "text": ""}
                    deltas = [{"type": "text_delta", "text": part}]
                    prefix += _canonical("assistant", block | {"text": part}) * bool(part.strip())
                case Thought(text, signature):
                    block = {"type": "thinking", "thinking": "", "signature": ""}
                    deltas = [
                        {"type": "thinking_delta", "thinking": text},
                        {"type": "signature_delta", "signature": signature},
                    ]
                    self._issued.add((signature, text, prefix, previous))
                    previous = signature
                case Call(tool, arguments, call_id):
                    block = {"type": "tool_use", "id": self.unique(call_id), "name": tool}
                    block |= {"input": {}}
                    deltas = [{"type": "input_json_delta", "partial_json": arguments}]
                    prefix += _canonical("assistant", block | {"input": _parsed(arguments)})
                case Failure():
                    yield event("error", error=self.error(529, part.message)["error"])
                    return
                case _:
                    yield part
                    continue
            yield event("content_block_start", index=index, content_block=block)
            for delta in deltas:
                yield event("content_block_delta", index=index, delta=delta)
            yield event("content_block_stop", index=index)
        if stop:
            yield event("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": 7})
            yield event("message_stop")


def _check_calls(request):
    owed, ids, role = set(), set(), None
    for role, run in groupby(_blocks(request), key=lambda each: each[0]):
        for _, block in run:
            if block["type"] == "tool_result":
                require(block["tool_use_id"] in owed, "unexpected `tool_use_id` in `tool_result`")
                owed.remove(block["tool_use_id"])
            elif block["type"] == "tool_use":
                require(block["id"] not in ids, "`tool_use` ids must be unique")
                ids.add(block["id"])
                owed.add(block["id"])
            elif role == "user":
                require(not owed, "`tool_use` ids were found without `tool_result` blocks")
        require(role != "user" or not owed, "`tool_use` ids were found without `tool_result`")
    require(role != "assistant", "The conversation must end with a user message.")


def _as_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _blocks(request):
    for message in request["messages"]:
        yield from ((message["role"], block) for block in _as_blocks(message["content"]))


def _standing(request):
    system = [_canonical("system", block) for block in _as_blocks(request.get("system", []))]
    return "".join([*system, *sorted(_canonical("tool", x) for x in request.get("tools", []))])


def _canonical(role, block):
    """Cache marks may move."""
    kept = {key: value for key, value in block.items() if key != "cache_control"}
    return json.dumps([role, kept], sort_keys=True)


def _parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments
