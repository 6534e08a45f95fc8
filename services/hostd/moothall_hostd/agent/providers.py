"""Turns `--model` into a model. The providers' libraries take seconds to load, so they wait."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from moothall.errors import Invalid
from moothall.v1.events_pb2 import MessageFinished
from moothall.variables import read_variable
from moothall_hostd.agent.model import Model
from moothall_hostd.agent.script import DemoScript
from moothall_hostd.room.state import Turn

if TYPE_CHECKING:
    from moothall_hostd.agent.exchange import Exchange


@dataclass(frozen=True)
class Provider:
    key_variables: tuple[str, ...]
    default_model: str

    def key(self) -> str:
        return next(filter(None, map(read_variable, self.key_variables)), "")


PROVIDERS = {
    "anthropic": Provider(("ANTHROPIC_API_KEY",), "claude-sonnet-5-5"),
    "openai": Provider(("OPENAI_API_KEY",), "gpt-6.1-terra"),
    "google": Provider(("GOOGLE_API_KEY", "GEMINI_API_KEY"), "gemini-3.8-flash"),
}


def default_model() -> str:
    """A model of the first provider that has a key."""
    for name, provider in PROVIDERS.items():
        if provider.key():
            return f"{name}:{provider.default_model}"
    variables = ", ".join(provider.key_variables[0] for provider in PROVIDERS.values())
    raise Invalid(
        f"There is no model key. Set one of {variables}, or name a local server with "
        "--model openai:NAME --base-url URL. `moothall demo` needs neither.",
        reason="no_model_key",
    )


def choose_model(spec: str, base_url: str | None) -> Model:
    if spec == DemoScript.spec:
        return DemoScript()
    provider, _, name = spec.partition(":")
    provider = provider.lower()
    if provider not in PROVIDERS or not name or not name.isprintable():
        raise Invalid(
            f"--model must be PROVIDER:NAME, with one of {', '.join(PROVIDERS)}, and not {spec!r}. "
            "For Ollama, llama.cpp or vLLM use openai:NAME with --base-url."
        )
    base_url = base_url and base_url.strip()
    if base_url and not (base_url.isprintable() and _is_web_address(base_url)):
        raise Invalid("--base-url must be an address such as http://127.0.0.1:11434/v1")
    key, variable = PROVIDERS[provider].key(), PROVIDERS[provider].key_variables[0]
    if not key and not base_url:
        raise Invalid(f"{spec} needs a key. Set {variable} and start again.", reason="no_model_key")
    if not (key.isascii() and key.isprintable()):
        raise Invalid(f"{variable} holds characters that no key has. Paste it again.")
    return RemoteModel(provider, name, key, base_url)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


class RemoteModel:
    def __init__(self, provider: str, model: str, key: str, base_url: str | None) -> None:
        self.name = f"{provider}:{model}"
        self.key = key
        self._provider = provider
        self._model = model
        self._base_url = base_url
        self._exchange: Exchange | None = None

    async def warm(self) -> None:
        self._exchange = self._exchange or await asyncio.to_thread(self._load)

    async def reply(
        self, conversation: Sequence[Turn], on_text: Callable[[str], None]
    ) -> MessageFinished:
        await self.warm()
        assert self._exchange
        return await self._exchange.reply(conversation, on_text)

    def _load(self) -> "Exchange":
        from moothall_hostd.agent.exchange import Exchange

        try:
            return Exchange(self._provider, self._model, self.key or "none", self._base_url)
        except Exception as error:
            raise Invalid(
                f"{self.name} cannot be set up: {error}. The host should check --base-url and "
                "the proxy and certificate variables."
            ) from None
