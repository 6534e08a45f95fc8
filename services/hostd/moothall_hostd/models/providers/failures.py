"""Turns a provider's errors and stop reasons into errors that say what happened and what to do."""

import re

from pydantic_ai import exceptions as ai
from pydantic_ai.messages import ModelResponse

from moothall.errors import (
    Denied,
    Internal,
    Invalid,
    MoothallError,
    NotFound,
    Restricted,
    Unauthenticated,
)
from moothall.v1 import events_pb2 as ev
from moothall_hostd.models.model import FEW_RETRIES, MANY_RETRIES, Overflow, RetryableError, excerpt

_LATER = "Prompt again in a while."
# The provider's failure, our error for it, how often to retry, and what the reader can do.
_FAILURES: tuple[tuple[type[Exception], type[MoothallError], int, str], ...] = (
    (ai.ModelAuthenticationError, Unauthenticated, 0, ""),
    (ai.ModelNotFoundError, NotFound, 0, "The host should check --model and --base-url."),
    (ai.ModelQuotaExceededError, Restricted, 0, "The host should check their account."),
    (ai.ModelRequestRejectedError, Invalid, 0, "The host can /clear, or try another model."),
    (ai.ModelEmptyResponseError, Internal, FEW_RETRIES, "Prompt again."),
    (ai.ModelRateLimitError, Restricted, MANY_RETRIES, _LATER),
    (ai.ModelConnectionError, Internal, FEW_RETRIES, "The host should check that it is reachable."),
    (ai.ModelAPIError, Internal, MANY_RETRIES, _LATER),
    (ai.AgentRunError, Internal, 0, "Prompt again."),
)
# How llama.cpp and LM Studio say that a request does not fit. pydantic-ai knows the others.
_OVERFLOW = re.compile(
    r"exceeds the available context size|context size has been exceeded"
    r"|loaded with (a )?context length of only|n_keep\W+\d+\W*>=\W*n_ctx",
    re.IGNORECASE,
)
_NAMED_WINDOW = re.compile(
    r"(?:n_ctx|context size|context length (?:is|of only)|tokens allowed|tokens >)\W{1,4}(\d{3,8})"
)
_BAD_THINKING = re.compile(
    r"encrypted.content|provided without its required"  # OpenAI
    r"|Invalid `signature` in `thinking`|thinking` blocks .{0,40}cannot be modified"  # Anthropic
    r"|(Corrupted|Invalid) thought signature"  # Google
)
# Ordinary endings, as some servers that imitate OpenAI's name them.
_OTHER_NORMAL_STOPS = frozenset({"eos", "eos_token", "end_turn", "stop_sequence", "tool_use"})


def explained(failure: ai.AgentRunError, key_advice: str) -> Exception:
    """`key_advice` says how to replace the key, in case that is what was refused."""
    said = _words(failure)
    if isinstance(failure, ai.ModelContextWindowExceededError) or _OVERFLOW.search(said):
        named = _NAMED_WINDOW.search(str(failure))
        return Overflow(
            f"The model failed: {said}. The host can /clear its context.", named and int(named[1])
        )
    kind, retries, advice = next(row[1:] for row in _FAILURES if isinstance(failure, row[0]))
    if getattr(failure, "status_code", None) == 401:
        # Everyone sees this, and a provider's own words may quote a part of the key.
        said = "the provider refused the key"
    if retries:
        error = kind(f"The model failed: {said}.", reason="model_failed")
        return RetryableError(error, retries, getattr(failure, "retry_after", None), advice)
    return kind(f"The model failed: {said}. {advice or key_advice}", reason="model_failed")


def refuses_thinking(failure: ai.AgentRunError) -> bool:
    """As when the key now belongs to another account than the one that did the thinking."""
    return bool(_BAD_THINKING.search(str(failure)))


def check_ending(response: ModelResponse) -> ev.Cut:
    """Whether a limit cut the reply. Raises if it ended in any other way than normally."""
    details = response.provider_details or {}
    stated = excerpt(str(details.get("finish_reason") or details.get("block_reason") or ""))
    if response.finish_reason == "content_filter":
        why = excerpt(str(details.get("refusal") or stated))
        raise Denied(
            f"The model or its provider refused to go on ({why}). No call in that reply was run. "
            "Ask in another way, or the host can /clear the context.",
            reason="refused",
        )
    if not stated:
        error = Internal("The model's reply broke off.", reason="model_failed")
        raise RetryableError(error, FEW_RETRIES)
    if stated == "model_context_window_exceeded":
        return ev.CUT_CONTEXT_FULL
    if response.finish_reason == "length":
        return ev.CUT_OUTPUT_LIMIT
    if response.finish_reason in ("stop", "tool_call") or stated in _OTHER_NORMAL_STOPS:
        return ev.CUT_UNSPECIFIED
    error = Internal(f"The model stopped early ({stated}).", reason="model_failed")
    raise RetryableError(error, FEW_RETRIES)


def _words(failure: ai.AgentRunError) -> str:
    """The provider's own message, out of whatever JSON it came in."""
    body = getattr(failure, "body", None)
    while isinstance(body, dict | list) and body:
        if isinstance(body, list):
            body = body[0]
        else:
            body = body.get("error") or body.get("message") or body.get("detail")
    if isinstance(body, str) and body.strip():
        return excerpt(body)
    if isinstance(failure, ai.ModelHTTPError):
        return f"HTTP status {failure.status_code}"
    return excerpt(failure.message)
