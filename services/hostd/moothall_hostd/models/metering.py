"""What a request used and cost: by the provider's word, or else by an estimate."""

import json
from contextlib import suppress

from pydantic_ai.messages import ModelResponse
from pydantic_ai.usage import RequestUsage

from moothall.v1 import events_pb2 as ev
from moothall_hostd.models import prompts
from moothall_hostd.models.model import ModelRequest
from moothall_hostd.room.threads.compaction import BYTES_PER_TOKEN, item_bytes

_MOST_TOKENS = 2**31 - 1


def size_of(request: ModelRequest) -> int:
    """About how many bytes of a request the model reads."""
    texts = [prompts.instructions_for(request.conversation[0])]
    texts += (f"{tool.name}{tool.description}{json.dumps(tool.schema)}" for tool in request.tools)
    stored = (ev.MessageFinished, ev.ToolFinished)
    return sum(len(text.encode(errors="replace")) for text in texts) + sum(
        item_bytes(item) if isinstance(item, stored) else len(prompts.worded(item).encode())
        for item in request.conversation
    )


def measure(reported: RequestUsage, sent: int, received: int, *, is_whole: bool) -> ev.Usage:
    """Sizes are in bytes. A stream that was cut short has not yet reported all its output."""
    read, written = _bounded(reported.input_tokens), _bounded(reported.output_tokens)
    usage = ev.Usage(input_tokens=read or sent // BYTES_PER_TOKEN, output_tokens=written)
    usage.cache_read_tokens = min(_bounded(reported.cache_read_tokens), read)
    uncached = read - usage.cache_read_tokens
    usage.cache_write_tokens = min(_bounded(reported.cache_write_tokens), uncached)
    if not is_whole or not read or (received and not written):
        usage.output_tokens = max(written, -(-received // BYTES_PER_TOKEN))
        usage.estimated = True
    return usage


def add_price(usage: ev.Usage, provider: str, model: str) -> None:
    """The list price, if one is known. The first call loads the list, and so blocks."""

    def price(**cached: int) -> tuple[float, float]:
        used = RequestUsage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
        used.incr(RequestUsage(**cached))  # type: ignore[arg-type]
        cost = ModelResponse([], usage=used, model_name=model, provider_name=provider).cost()
        return float(cost.total_price), float(cost.input_price)

    with suppress(LookupError, ValueError):
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        usage.cost_usd, all_input = price(cache_read_tokens=read, cache_write_tokens=written)
        if read or written:
            # Priced at the same length, since a long request can have a higher rate.
            uncached = price()[1] * (1 - (read + written) / usage.input_tokens)
            usage.cache_cost_usd = all_input - uncached


def _bounded(tokens: int) -> int:
    return max(0, min(tokens, _MOST_TOKENS))
