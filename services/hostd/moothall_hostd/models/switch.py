"""The room's model, which the host can change between runs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from moothall.errors import Invalid
from moothall_hostd.models.acp.agent import PROVIDER, AcpAgent, AcpEnvironment
from moothall_hostd.models.acp.kinds import kind_named
from moothall_hostd.models.model import Model
from moothall_hostd.models.remote_model import Ask, choose_model, nobody

_HOSTED_TOKENS = 200_000
_OTHER_TOKENS = 128_000


@dataclass(frozen=True)
class ModelChoice:
    """A model as the host named it, with the size of its context window."""

    spec: str
    base_url: str | None
    model: Model
    context_tokens: int | None = None
    named_window: int | None = None
    """The window that the server named when it refused a request as too long."""

    @classmethod
    def of(cls, spec: str, base_url: str | None, ask: Ask = nobody) -> "ModelChoice":
        if _provider(spec) != PROVIDER:
            return cls(spec, base_url, choose_model(spec, base_url, ask))
        if base_url:
            raise Invalid("An agent has its own settings for its provider. Drop --base-url.")
        return cls(spec, None, AcpAgent(kind_named(spec.partition(":")[2])))

    @property
    def window(self) -> int:
        assumed = self.context_tokens or (_OTHER_TOKENS if self.base_url else _HOSTED_TOKENS)
        return min(assumed, self.named_window or assumed)


class ModelSwitch:
    """Holds the room's current model, and changes it between runs."""

    def __init__(
        self,
        first: ModelChoice,
        environment: AcpEnvironment,
        remember: Callable[[ModelChoice], None],
    ) -> None:
        self.current = first
        self._environment = environment
        self._remember = remember
        self._attach()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Ends the agents' processes with the room."""
        try:
            yield
        finally:
            self._detach()
            await asyncio.gather(*self._environment.tasks, return_exceptions=True)

    def end_turn(self, run_id: str) -> None:
        """A run has ended, so an agent that still works on it must stop."""
        if isinstance(self.current.model, AcpAgent):
            self.current.model.end_turn(run_id)

    async def prepare(self, spec: str, base_url: str) -> ModelChoice:
        now, ask = self.current, nobody

        def same_key(question: str, *, hidden: bool) -> str:
            return now.model.key

        # A key that was typed goes on being used, and only at the address that it was typed for.
        if _provider(spec) == _provider(now.spec) and base_url in ("", now.base_url):
            base_url, ask = now.base_url or "", same_key
        choice = await asyncio.to_thread(ModelChoice.of, spec.strip(), base_url or None, ask)
        self._environment.redactor.learn("model-key", choice.model.key)
        await choice.model.warm()
        return replace(choice, context_tokens=now.context_tokens)

    def take(self, choice: ModelChoice) -> None:
        self._detach()
        self.current = choice
        self._attach()
        self._remember(choice)

    def learn_window(self, tokens: int) -> None:
        self.current = replace(self.current, named_window=tokens)

    def _attach(self) -> None:
        if isinstance(self.current.model, AcpAgent):
            self.current.model.environment = self._environment

    def _detach(self) -> None:
        if isinstance(self.current.model, AcpAgent):
            self.current.model.stop()


def _provider(spec: str) -> str:
    return spec.strip().partition(":")[0].lower()
