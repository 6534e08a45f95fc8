"""The commands of `moothall keys`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

keys = App(name="keys", help="Make and rotate a relay's keys, and issue and revoke host tokens.")

MAX_DAYS = 3650
File = Annotated[Path | None, Parameter(help="The key file. The default is in MOOTHALL_HOME.")]


@keys.command
def init(*, keys: File = None) -> None:
    """Make the key file, unless there is one, and list its keys."""
    from moothall_terminal.cli.handlers import keys as handlers

    handlers.init(keys)


@keys.command
def rotate(*, keys: File = None) -> None:
    """Add a key, which seals new tokens. Earlier tokens go on working."""
    from moothall_terminal.cli.handlers import keys as handlers

    handlers.rotate(keys)


@keys.command
def retire(key_id: str, /, *, keys: File = None) -> None:
    """Drop a key, and with it every token that it sealed.

    Parameters
    ----------
    key_id
        A token names its key, between its two dots.
    """
    from moothall_terminal.cli.handlers import keys as handlers

    handlers.retire(keys, key_id)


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
    from moothall_terminal.cli.handlers import keys as handlers

    handlers.issue(keys, name, days)


@keys.command
def revoke(token: str, /, *, keys: File = None, redis: str | None = None) -> None:
    """End a host token on every node, and the streams that it opened.

    Parameters
    ----------
    token
        The token, or the id that `issue` printed with it.
    redis
        The relay's Redis. Without it, the revocation is kept in MOOTHALL_HOME.
    """
    from moothall.cli import process
    from moothall_terminal.cli.handlers import keys as handlers

    process.run(handlers.revoke(keys, token, redis), json=False)
