"""The commands `moothall login` and `moothall logout`."""

import asyncio
import os
import sys
from contextlib import aclosing
from typing import Annotated
from urllib.parse import urlsplit

import httpx
from cyclopts import Parameter

from moothall.cli import process, stdin
from moothall.cli.prompt import ask
from moothall.errors import Invalid, NotFound, Unauthenticated
from moothall.state.home import moothall_home
from moothall_hostd.models import remote_model
from moothall_hostd.redaction.credentials import FILE_NAME, changing_credentials, read_credentials

_CHECK_SECONDS = 10


def login(
    provider: str | None = None,
    /,
    *,
    base_url: str | None = None,
    list_: Annotated[bool, Parameter(name="--list")] = False,
) -> None:
    """
    Parameters
    ----------
    provider
        anthropic, openai or google. On a terminal, it is asked for if you leave it out.
    base_url
        The one address that the key is sent to. The default is the provider's own.
    list_
        Show the providers and addresses that have a stored key, and store nothing.
    """
    if list_:
        _show(provider)
    else:
        process.run(_store(provider, base_url), json=False)


async def _store(name: str | None, base_url: str | None) -> None:
    home, attended = moothall_home(), os.isatty(0)
    read_credentials(home)  # A damaged file is reported before a key is typed for it.
    if name is None and attended:
        name = await ask(remote_model.WHICH_PROVIDER, hidden=False)
    provider = remote_model.provider_named(name or "")
    address = storable_address(provider, base_url)

    if attended:
        key = await ask(provider.key_question(address), hidden=True)
    else:
        key = await _piped_key()
    remote_model.check_key(key, "The input")
    # An empty pipe is likelier to be a command that failed than a wish to have no key.
    if not key and (not attended or address == provider.own_address):
        raise Invalid("No key was given. Paste it at the prompt, or pipe it to standard input.")
    await asyncio.to_thread(check_with_provider, provider, address, key)
    with changing_credentials(home) as keys:
        keys[provider.name, address] = key
    what = f"the {provider.name} key for {address}" if key else f"that {address} needs no key"
    print(f"Stored {what}, in {home / FILE_NAME}.")
    if provider.variable_key():
        variables = " or ".join(provider.key_variables)
        print(f"While {variables} is set, that key is used instead.", file=sys.stderr)


def check_with_provider(provider: remote_model.Provider, address: str, key: str) -> None:
    """Ask for the list of models, which is free. It blocks.

    Only a refusal of the key is an error, so that a key can be stored with the provider down.
    """
    if not key:
        return
    headers = {name: value.format(key=key) for name, value in provider.key_headers}
    try:
        response = httpx.get(
            address + provider.models_path, headers=headers, timeout=_CHECK_SECONDS
        )
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError):
        print(f"The key is unchecked: {address} could not be reached.", file=sys.stderr)
        return
    # Google answers a wrong key with 400. An OpenAI key may be good but barred from the list.
    is_refused = response.status_code == httpx.codes.UNAUTHORIZED
    if (is_refused and "Missing scopes" not in response.text) or "API_KEY_INVALID" in response.text:
        flag = "" if address == provider.own_address else f" --base-url {address}"
        raise Unauthenticated(
            f"{address} refused that key, so it was not stored. "
            f"Copy it again, and run `moothall login {provider.name}{flag}`."
        )
    if not response.is_success:
        print(f"The key is unchecked: {address} answered {response.status_code}.", file=sys.stderr)


def storable_address(provider: remote_model.Provider, base_url: str | None) -> str:
    address = provider.address(base_url)
    if "@" in urlsplit(address).netloc or "?" in address:
        raise Invalid("A key's address cannot hold a user, a password or a query. Leave them out.")
    return address


async def _piped_key() -> str:
    key = ""
    async with aclosing(stdin.lines()) as lines:
        async for line in lines:
            text = line.decode("utf-8-sig", errors="replace").strip()
            if key and text:
                raise Invalid("The input has more than one line. Give the key alone.")
            key = key or text
    return key


def _show(name: str | None) -> None:
    wanted = name and remote_model.provider_named(name).name
    rows = [
        f"{provider}\t{address}" + ("" if key else "\tneeds no key")
        for (provider, address), key in sorted(read_credentials(moothall_home()).items())
        if not wanted or provider == wanted
    ]
    if rows:
        print(*rows, sep="\n")
    else:
        print("No key is stored. `moothall login` stores one.", file=sys.stderr)


def logout(provider: str, /) -> None:
    """
    Parameters
    ----------
    provider
        anthropic, openai or google.
    """
    name = remote_model.provider_named(provider).name
    with changing_credentials(moothall_home()) as keys:
        addresses = [address for owner, address in keys if owner == name]
        if not addresses:
            raise NotFound(
                f"No {name} key is stored. `moothall login --list` shows those that are."
            )
        for address in addresses:
            del keys[name, address]
    for address in addresses:
        print(f"Removed the {name} key for {address}.")
