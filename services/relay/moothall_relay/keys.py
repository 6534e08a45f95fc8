"""What `moothall keys` does."""

import re
import sys
from pathlib import Path

from moothall.checkpoint.tokens import DAY, Keyring, Tokens
from moothall.clock import SYSTEM_CLOCK
from moothall.errors import Conflict, Invalid, NotFound
from moothall.state.home import KEYS_NAME, REVOKED_NAME, moothall_home
from moothall.state.keyfile import add_revoked, ensure_keys, read_keys, write_keys
from moothall_relay.roles import AUDIENCE, HOST
from moothall_terminal.cli.keys import MAX_DAYS


def _path(given: Path | None) -> Path:
    return given or moothall_home() / KEYS_NAME


def _list(path: Path, keyring: Keyring) -> None:
    *older, sealing = keyring.keys
    print(f"{path}: {sealing} seals new tokens." + "".join(f" {n} still opens." for n in older))


def init(given: Path | None) -> None:
    _list(_path(given), ensure_keys(_path(given)))


def rotate(given: Path | None) -> None:
    keyring = read_keys(_path(given))
    keyring.rotate(keep=len(keyring.keys))
    write_keys(_path(given), keyring)
    _list(_path(given), keyring)


def retire(given: Path | None, key_id: str) -> None:
    keyring = read_keys(_path(given))
    if keyring.keys.pop(key_id, None) is None:
        raise NotFound(f"There is no key {key_id!r}. There are: {', '.join(keyring.keys)}.")
    if not keyring.keys:
        raise Conflict("That is the only key. Run `moothall keys rotate` first.")
    write_keys(_path(given), keyring)
    _list(_path(given), keyring)


def issue(given: Path | None, name: str, days: float) -> None:
    if not (0 < len(name) <= 64 and name.isprintable()):
        raise Invalid("The name must be plain text of 1 to 64 characters.")
    keyring = read_keys(given) if given else ensure_keys(_path(given))
    tokens = Tokens(AUDIENCE, SYSTEM_CLOCK, keyring)
    token = tokens.issue(f"{HOST}:{name}", HOST, lifetime=days * DAY)
    print(token)
    print(f"To end it: moothall keys revoke {tokens.open(token).token_id}", file=sys.stderr)


async def revoke(given: Path | None, token: str, redis: str | None) -> None:
    now, token_id = SYSTEM_CLOCK.now(), token.strip()
    until = now + MAX_DAYS * DAY
    if not re.fullmatch(r"[0-9a-f]{24}", token_id):
        claims = Tokens(AUDIENCE, SYSTEM_CLOCK, read_keys(_path(given))).open(token_id)
        token_id, until = claims.token_id, claims.expires_at
    if not redis:
        add_revoked(moothall_home() / REVOKED_NAME, token_id, until, now)
        print(f"Revoked, for the relays whose MOOTHALL_HOME is {moothall_home()}.")
        return

    from moothall.state.redis_state import RedisRevocations, RedisState

    shared = RedisState(redis)
    try:
        await shared.check(must_answer=True)
        await RedisRevocations(shared, SYSTEM_CLOCK).add(token_id, until)
    finally:
        await shared.close()
    if not shared.up:
        raise NotFound("Redis did not take the revocation. Try again.", reason="unreachable")
    print("Revoked, for every node on that Redis.")
