"""Turns secrets into what is stored, in a pool of its own so that logins stall nothing else."""

import asyncio
import hashlib
import hmac
import os
import secrets
import unicodedata
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from moothall.errors import Restricted

ROUNDS = 1_000_000
_JOBS_PER_THREAD = 8


@dataclass(frozen=True)
class Verifier:
    """What is stored in place of an account's secret: a salted PBKDF2 hash."""

    salt: str
    rounds: int
    hash: str


def busy() -> Restricted:
    return Restricted("Too many logins are waiting. Try again shortly.", reason="busy")


class Hasher:
    """Hashes secrets in a small pool of threads, and refuses when too many wait."""

    def __init__(self, rounds: int) -> None:
        threads = min(max((os.cpu_count() or 1) - 1, 1), 4)
        self._rounds = rounds
        self._pool = ThreadPoolExecutor(threads)
        self._places = threads * _JOBS_PER_THREAD
        self.jobs: set[Future[bytes]] = set()

    async def verifier_for(self, secret: str) -> Verifier:
        salt = secrets.token_hex(16)
        return Verifier(salt, self._rounds, await self._derive(secret, salt, self._rounds))

    async def matches(self, secret: str, verifier: Verifier | None) -> bool:
        """With no verifier it does the same work, and says no."""
        verifier = verifier or Verifier(secrets.token_hex(16), self._rounds, "")
        derived = await self._derive(secret, verifier.salt, verifier.rounds)
        return hmac.compare_digest(derived, verifier.hash)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    async def _derive(self, secret: str, salt: str, rounds: int) -> str:
        if len(self.jobs) >= self._places:
            raise busy()
        # Keyboards differ in how they spell an accented letter.
        typed = unicodedata.normalize("NFKC", secret).encode()
        job = self._pool.submit(hashlib.pbkdf2_hmac, "sha384", typed, bytes.fromhex(salt), rounds)
        self.jobs.add(job)
        # When the work ends, and not the call: a caller who hangs up still occupies a thread.
        job.add_done_callback(self.jobs.discard)
        return (await asyncio.wrap_future(job)).hex()
