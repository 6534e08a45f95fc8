"""The bearer token for a local socket, kept fresh in a file that only its owner can read."""

from collections import deque
from pathlib import Path
from typing import NoReturn

from moothall.checkpoint.tokens import DAY, Tokens
from moothall.clock import Clock
from moothall.state.home import write_private

_RENEW_SECONDS = DAY / 2
_LOOK_SECONDS = 5


class TokenFile:
    """A file that always holds a valid token for one role."""

    def __init__(self, path: Path, role: str, tokens: Tokens, clock: Clock) -> None:
        self.path = path
        self._role = role
        self._tokens = tokens
        self._clock = clock
        self._rotated = clock.now()
        self._in_date: deque[str] = deque(maxlen=3)
        self._renew()
        # After the machine has slept, a call can come before `keep_fresh` looks again. The file
        # then holds a new token by the time that the caller is refused.
        tokens.on_expired = self._renew_if_due

    def replace(self) -> list[str]:
        """Write a new token, and give the ids of the earlier ones that may still be in date."""
        earlier = list(self._in_date)
        self._renew()
        return earlier

    def _renew(self) -> None:
        token = self._tokens.issue(self._role, self._role)
        write_private(self.path, token)
        self._in_date.append(self._tokens.open(token).token_id)

    def _renew_if_due(self) -> None:
        """Renew it, under a new key. Two older keys cover every token that is still in date."""
        if abs(self._clock.now() - self._rotated) >= _RENEW_SECONDS:
            self._rotated = self._clock.now()
            self._tokens.keyring.rotate(keep=2)
            self._renew()

    async def keep_fresh(self) -> NoReturn:
        while True:
            # One long timer would be late by as long as the machine has slept.
            await self._clock.sleep(_LOOK_SECONDS)
            self._renew_if_due()
