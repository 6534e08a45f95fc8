"""Turns `--model` into a model. The providers' libraries take seconds to load, so they wait."""

import asyncio
import os
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol
from urllib.parse import urlsplit, urlunsplit

from moothall.address import is_loopback_url, is_web_url
from moothall.errors import Invalid
from moothall.state.environment import read_variable
from moothall.state.home import moothall_home
from moothall.v1.events_pb2 import MessageFinished
from moothall_hostd.models.demo_script import DemoScript
from moothall_hostd.models.model import Model, ModelRequest
from moothall_hostd.redaction.credentials import read_credentials

if TYPE_CHECKING:
    from moothall_hostd.models.providers.exchange import Exchange


MAX_KEY_CHARACTERS = 8192


class Ask(Protocol):
    """Puts a question to the host at start-up."""

    def __call__(self, question: str, *, hidden: bool) -> str:
        """The host's answer. It is empty if nobody is there to give one."""


def nobody(question: str, *, hidden: bool) -> str:
    return ""


@dataclass(frozen=True)
class Provider:
    """A model provider: its address, its default model and where its key comes from."""

    name: str
    key_variables: tuple[str, ...]
    default_model: str
    own_address: str
    address_variable: str
    """The provider's library obeys it, so it decides where a key would go."""
    models_path: str
    key_headers: tuple[tuple[str, str], ...]
    """With `models_path`, the request that checks a key."""

    def address(self, base_url: str | None) -> str:
        """Where requests go, in the one spelling under which its key is stored."""
        given = (base_url or "").strip()
        url = given or os.environ.get(self.address_variable, "").strip() or self.own_address
        if not (url.isprintable() and is_web_url(url)):
            setting = "--base-url" if given else self.address_variable
            raise Invalid(f"{setting} must be an address such as http://127.0.0.1:11434/v1")
        parts = urlsplit(url)
        place = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
        return urlunsplit((parts.scheme, place, parts.path.rstrip("/"), parts.query, ""))

    def variable_key(self) -> str:
        return next(filter(None, map(read_variable, self.key_variables)), "")

    def key(self, base_url: str | None = None) -> str | None:
        """From the variable, or else as stored for this very address."""
        if key := self.variable_key():
            return check_key(key, self.key_variables[0])
        return read_credentials(moothall_home()).get((self.name, self.address(base_url)))

    def key_advice(self, base_url: str | None) -> str:
        """What the host should do about a refused key. Guests read it, so it has no address."""
        store = "store a good key with `moothall login`"
        if base_url:
            store += " and the same --base-url"
        if variable := next(filter(read_variable, self.key_variables), ""):
            return f"The host should correct {variable}, or unset it and {store}, then start again."
        return f"The host should {store}, then start again."

    def key_question(self, address: str) -> str:
        optional = "" if address == self.own_address else ", or Enter if it needs none"
        return f"The {self.name} key for {address}{optional} (not shown):"


PROVIDERS = {
    each.name: each
    for each in (
        Provider(
            "anthropic",
            ("ANTHROPIC_API_KEY",),
            "claude-sonnet-5-5",
            "https://api.anthropic.com",
            "ANTHROPIC_BASE_URL",
            "/v1/models",
            (("x-api-key", "{key}"), ("anthropic-version", "2023-06-01")),
        ),
        Provider(
            "openai",
            ("OPENAI_API_KEY",),
            "gpt-6.1-terra",
            "https://api.openai.com/v1",
            "OPENAI_BASE_URL",
            "/models",
            (("authorization", "Bearer {key}"),),
        ),
        Provider(
            "google",
            ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
            "gemini-3.8-flash",
            "https://generativelanguage.googleapis.com",
            "GOOGLE_GEMINI_BASE_URL",
            "/v1beta/models",
            (("x-goog-api-key", "{key}"),),
        ),
    )
}
WHICH_PROVIDER = f"Which provider ({', '.join(PROVIDERS)})?"
# Each with its provider. A key that was typed, or logged out since, is on record nowhere else.
_chosen_keys: dict[str, str] = {}


def provider_named(name: str) -> Provider:
    if provider := PROVIDERS.get(name.strip().lower()):
        return provider
    # What was given is not repeated, as it may be the key.
    raise Invalid(f"Name the provider: one of {', '.join(PROVIDERS)}.")


def check_key(key: str, source: str) -> str:
    if not (key.isascii() and key.isprintable()) or len(key) > MAX_KEY_CHARACTERS:
        raise Invalid(f"{source} holds characters that no key has. Paste it again.")
    return key


def known_keys() -> dict[str, str]:
    """Every key in a variable, in the store or given to a model, under a name fit for guests."""
    stored = read_credentials(moothall_home())
    found = [
        *((name, read_variable(name)) for p in PROVIDERS.values() for name in p.key_variables),
        *((f"{provider}-login", key) for (provider, _), key in stored.items()),
        *((f"{provider}-key", key) for key, provider in _chosen_keys.items()),
    ]
    known, counts = dict[str, str](), Counter[str]()
    for name, key in found:
        if key and key not in known.values():
            counts[name] += 1
            known[name if counts[name] == 1 else f"{name}-{counts[name]}"] = key
    return known


def default_model(ask: Ask = nobody) -> str:
    """A model of the first provider that has a key. A variable comes before a stored key."""
    for has_key in (Provider.variable_key, Provider.key):
        if provider := next(filter(has_key, PROVIDERS.values()), None):
            return f"{provider.name}:{provider.default_model}"
    if answer := ask(f"There is no model key. {WHICH_PROVIDER}", hidden=False):
        provider = provider_named(answer)
        return f"{provider.name}:{provider.default_model}"
    variables = ", ".join(provider.key_variables[0] for provider in PROVIDERS.values())
    raise Invalid(
        f"There is no model key. Set one of {variables}, run `moothall login`, or name a local "
        "server with --model openai:NAME --base-url URL. `moothall demo` needs none of these.",
        reason="no_model_key",
    )


def choose_model(spec: str, base_url: str | None, ask: Ask = nobody) -> Model:
    if spec == DemoScript.spec:
        return DemoScript()
    prefix, _, name = spec.partition(":")
    provider = PROVIDERS.get(prefix.lower())
    if not provider or not name or not name.isprintable():
        raise Invalid(
            f"--model must be PROVIDER:NAME, with one of {', '.join(PROVIDERS)}, and not {spec!r}. "
            "For Ollama, llama.cpp or vLLM use openai:NAME with --base-url."
        )
    base_url = (base_url or "").strip() or None
    address, key = provider.address(base_url), provider.key(base_url)
    # A server on this machine seldom needs a key, and `moothall login` serves one that does.
    if key is None and base_url and is_loopback_url(address):
        key = ""
    if key is None:
        key = check_key(ask(provider.key_question(address), hidden=True), "What you typed")
    if not key and not base_url:
        raise Invalid(
            f"{spec} needs a key for {address}. Set {provider.key_variables[0]}, or run "
            f"`moothall login {provider.name}`, and start again.",
            reason="no_model_key",
        )
    _chosen_keys[key] = provider.name
    return RemoteModel(provider.name, name, key, base_url)


class RemoteModel:
    """A provider's model, whose library is loaded at first use."""

    def __init__(self, provider: str, model: str, key: str, base_url: str | None) -> None:
        self.name = f"{provider}:{model}"
        self.key = key
        self._provider = provider
        self._model = model
        self._base_url = base_url
        self._exchange: Exchange | None = None

    async def warm(self) -> None:
        self._exchange = self._exchange or await asyncio.to_thread(self._load)

    async def reply(self, request: ModelRequest) -> MessageFinished:
        await self.warm()
        assert self._exchange
        return await self._exchange.reply(request)

    def _load(self) -> "Exchange":
        from moothall_hostd.models.providers.exchange import Exchange

        # The host reads the libraries' warnings, such as that the model is to be retired.
        warnings.formatwarning = lambda message, *_, **__: f"{message}\n"
        advice = PROVIDERS[self._provider].key_advice(self._base_url)
        try:
            return Exchange(self._provider, self._model, self.key or "none", self._base_url, advice)
        except Exception as error:
            raise Invalid(
                f"{self.name} cannot be set up: {error}. The host should check --base-url and "
                "the proxy and certificate variables."
            ) from None
