"""`moothall login` and `moothall logout`."""

from typing import Annotated

from cyclopts import Parameter


def login(
    provider: str | None = None,
    /,
    *,
    base_url: str | None = None,
    list_: Annotated[bool, Parameter(name="--list")] = False,
) -> None:
    """Store a provider's key, read from a hidden prompt or standard input.

    Parameters
    ----------
    provider
        anthropic, openai or google. On a terminal, it is asked for if you leave it out.
    base_url
        The one address that the key is sent to. The default is the provider's own.
    list_
        Show the providers and addresses that have a stored key, and store nothing.
    """
    from moothall.cli import process
    from moothall_terminal.cli.handlers import login as handlers

    if list_:
        handlers.show(provider)
    else:
        process.run(handlers.login(provider, base_url), json=False)


def logout(provider: str, /) -> None:
    """Remove a provider's stored keys, for every address.

    Parameters
    ----------
    provider
        anthropic, openai or google.
    """
    from moothall_terminal.cli.handlers import login as handlers

    handlers.logout(provider)
