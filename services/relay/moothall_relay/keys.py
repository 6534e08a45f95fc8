"""The commands of `moothall keys`."""

import re
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from moothall.checkpoint.tokens import DAY, Keyring, Tokens
from moothall.clock import SYSTEM_CLOCK
from moothall.errors import Conflict, Invalid, NotFound
from moothall.state.home import KEYS_NAME, REVOKED_NAME, moothall_home
from moothall.state.keyfile import add_revoked, ensure_keys, read_keys, write_keys
from moothall_relay.roles import AUDIENCE, HOST

keys = App(name="keys")

MAX_DAYS = 3650
File = Annotated[Path | None, Parameter(help="The key file. The default is in MOOTHALL_HOME.")]


def _path(given: Path | None) -> Path:
    return given or moothall_home() / KEYS_NAME


def _list(path: Path, keyring: Keyring) -> None:
    *older, sealing = keyring.keys
    print(f"{path}: {sealing} seals new tokens." + "".join(f" {n} still opens." for n in older))


@keys.command
def init(*, keys: File = None) -> None:
    """Make the key file, unless there is one, and list its keys."""
    _list(_path(keys), ensure_keys(_path(keys)))


@keys.command
def rotate(*, keys: File = None) -> None:
    """Add a key, which seals new tokens. Earlier tokens go on working."""
    keyring = read_keys(_path(keys))
    keyring.rotate(keep=len(keyring.keys))
    write_keys(_path(keys), keyring)
    _list(_path(keys), keyring)


@keys.command
def retire(key_id: str, /, *, keys: File = None) -> None:
    """Drop a key, and with it every token that it sealed.

    Parameters
    ----------
    key_id
        A token names its key, between its two dots.
    """
    keyring = read_keys(_path(keys))
    if keyring.keys.pop(key_id, None) is None:
        raise NotFound(f"There is no key {key_id!r}. There are: {', '.join(keyring.keys)}.")
    if not keyring.keys:
        raise Conflict("That is the only key. Run `moothall keys rotate` first.")
    write_keys(_path(keys), keyring)
    _list(_path(keys), keyring)


@keys.command
def issue(
    name: str,
    /,
    *,
    days: Annotated[float, Parameter(validator=validators.Number(gt=0, lte=MAX_DAYS))] = 90,
    keys: File = None,
) -> None:
    """Print a host token.

    Parameters
    ----------
    name
        Whose it is, for the audit records and the rate budget.
    days
        How long it lasts. The default is 90.
    """
    if not (0 < len(name) <= 64 and name.isprintable()):
        raise Invalid("The name must be plain text of 1 to 64 characters.")
    keyring = read_keys(keys) if keys else ensure_keys(_path(keys))
    tokens = Tokens(AUDIENCE, SYSTEM_CLOCK, keyring)
    token = tokens.issue(f"{HOST}:{name}", HOST, lifetime=days * DAY)
    print(token)
    print(f"To end it: moothall keys revoke {tokens.open(token).token_id}", file=sys.stderr)


@keys.command
async def revoke(token: str, /, *, keys: File = None, redis: str | None = None) -> None:
    """End a host token on every node, and the streams that it opened.

    Parameters
    ----------
    token
        The token, or the id that `issue` printed with it.
    redis
        The relay's Redis. Without it, the revocation is kept in MOOTHALL_HOME.
    """
    now, token_id = SYSTEM_CLOCK.now(), token.strip()
    until = now + MAX_DAYS * DAY
    if not re.fullmatch(r"[0-9a-f]{24}", token_id):
        claims = Tokens(AUDIENCE, SYSTEM_CLOCK, read_keys(_path(keys))).open(token_id)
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
