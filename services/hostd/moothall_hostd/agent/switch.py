"""The room's model, which the host can change between runs."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

from moothall_hostd.agent.model import Model
from moothall_hostd.agent.providers import Ask, choose_model, nobody
from moothall_hostd.secrecy.redactor import Redactor

_HOSTED_TOKENS = 200_000
_OTHER_TOKENS = 128_000


@dataclass(frozen=True)
class ModelChoice:
    spec: str
    base_url: str | None
    model: Model
    context_tokens: int | None = None

    @classmethod
    def of(cls, spec: str, base_url: str | None, ask: Ask = nobody) -> "ModelChoice":
        return cls(spec, base_url, choose_model(spec, base_url, ask))

    @property
    def window(self) -> int:
        return self.context_tokens or (_OTHER_TOKENS if self.base_url else _HOSTED_TOKENS)


class ModelSwitch:
    def __init__(
        self, first: ModelChoice, redactor: Redactor, remember: Callable[[ModelChoice], None]
    ) -> None:
        self.current = first
        self._redactor = redactor
        self._remember = remember

    async def prepare(self, spec: str, base_url: str) -> ModelChoice:
        now, ask = self.current, nobody

        def same_key(question: str, *, hidden: bool) -> str:
            return now.model.key

        # A key that was typed goes on being used, and only at the address that it was typed for.
        if _provider(spec) == _provider(now.spec) and base_url in ("", now.base_url):
            base_url, ask = now.base_url or "", same_key
        choice = await asyncio.to_thread(ModelChoice.of, spec.strip(), base_url or None, ask)
        self._redactor.learn("model-key", choice.model.key)
        await choice.model.warm()
        return replace(choice, context_tokens=now.context_tokens)

    def take(self, choice: ModelChoice) -> None:
        self.current = choice
        self._remember(choice)


def _provider(spec: str) -> str:
    return spec.strip().partition(":")[0].lower()
