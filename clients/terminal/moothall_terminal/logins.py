"""What `moothall login` and `logout` do."""

import os
import sys
from contextlib import aclosing
from urllib.parse import urlsplit

from moothall.errors import Invalid, NotFound
from moothall.home import moothall_home
from moothall_hostd.agent import providers
from moothall_hostd.secrecy.credentials import FILE_NAME, changing_credentials, read_credentials
from moothall_terminal import stdin
from moothall_terminal.key_prompt import ask


async def login(name: str | None, base_url: str | None) -> None:
    home, attended = moothall_home(), os.isatty(0)
    read_credentials(home)  # A damaged file is reported before a key is typed for it.
    if name is None and attended:
        name = await ask(providers.WHICH_PROVIDER, hidden=False)
    provider = providers.provider_named(name or "")
    address = storable_address(provider, base_url)

    if attended:
        key = await ask(provider.key_question(address), hidden=True)
    else:
        key = await _piped_key()
    providers.check_key(key, "The input")
    # An empty pipe is likelier to be a command that failed than a wish to have no key.
    if not key and (not attended or address == provider.own_address):
        raise Invalid("No key was given. Paste it at the prompt, or pipe it to standard input.")
    with changing_credentials(home) as keys:
        keys[provider.name, address] = key
    what = f"the {provider.name} key for {address}" if key else f"that {address} needs no key"
    print(f"Stored {what}, in {home / FILE_NAME}.")
    if provider.variable_key():
        variables = " or ".join(provider.key_variables)
        print(f"While {variables} is set, that key is used instead.", file=sys.stderr)


def storable_address(provider: providers.Provider, base_url: str | None) -> str:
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


def show(name: str | None) -> None:
    wanted = name and providers.provider_named(name).name
    rows = [
        f"{provider}\t{address}" + ("" if key else "\tneeds no key")
        for (provider, address), key in sorted(read_credentials(moothall_home()).items())
        if not wanted or provider == wanted
    ]
    if rows:
        print(*rows, sep="\n")
    else:
        print("No key is stored. `moothall login` stores one.", file=sys.stderr)


def logout(name: str) -> None:
    name = providers.provider_named(name).name
    with changing_credentials(moothall_home()) as keys:
        addresses = [address for provider, address in keys if provider == name]
        if not addresses:
            raise NotFound(
                f"No {name} key is stored. `moothall login --list` shows those that are."
            )
        for address in addresses:
            del keys[name, address]
    for address in addresses:
        print(f"Removed the {name} key for {address}.")
