"""The host's bearer token, kept fresh in a file that only they can read."""

from pathlib import Path
from typing import NoReturn

from moothall.checkpoint.tokens import DAY, Tokens
from moothall.clock import Clock
from moothall.home import write_private
from moothall_hostd.room.state import HOST

_RENEW_SECONDS = DAY / 2
_LOOK_SECONDS = 5


class HostToken:
    def __init__(self, path: Path, tokens: Tokens, clock: Clock) -> None:
        self.path = path
        self._tokens = tokens
        self._clock = clock
        self._rotated = clock.now()
        self.replace()

    def replace(self) -> None:
        write_private(self.path, self._tokens.issue(HOST, HOST))

    async def keep_fresh(self) -> NoReturn:
        """Renew it, under a new key. Two older keys cover every token that is still in date."""
        while True:
            # One long timer would be late by as long as the machine has slept.
            await self._clock.sleep(_LOOK_SECONDS)
            if self._clock.now() - self._rotated >= _RENEW_SECONDS:
                self._rotated = self._clock.now()
                self._tokens.keyring.rotate(keep=2)
                self.replace()
