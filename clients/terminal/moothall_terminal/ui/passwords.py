"""Gets a password from a hidden prompt, a variable or standard input, and trades it for a token."""

import asyncio
import os
import sys
import unicodedata
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from moothall.address import is_loopback_url
from moothall.cli import stdin
from moothall.cli.prompt import ask
from moothall.cli.text import visible
from moothall.errors import Conflict, Denied, Invalid, MoothallError, Unauthenticated
from moothall.state.environment import login_name, read_variable
from moothall.team.directory import Directory
from moothall.team.trust import NAME

VARIABLE, NEW_VARIABLE = "MOOTHALL_PASSWORD", "MOOTHALL_NEW_PASSWORD"
_LEAST, _MOST = 8, 256
_FAREWELL_SECONDS = 5


@dataclass(frozen=True)
class Login:
    """An account's session with a directory."""

    directory: Directory
    name: str
    token: str = field(repr=False)
    password: str = field(repr=False)

    async def call(self, op: str, /, **fields: Any) -> Any:
        return await self.directory.call(op, self.token, **fields)


def plain_name(text: str, whose: str) -> str:
    name = text.strip().removeprefix("@")
    if not NAME.fullmatch(name):
        raise Invalid(
            f"{text[:80]!r} cannot be {whose} name. Use up to 32 ASCII letters, digits, dots, "
            "dashes and underscores, and start with a letter or a digit."
        )
    return name


class Passwords:
    """Reads an account's present password, and for a change the new one."""

    def __init__(self, *, changing: bool = False) -> None:
        self._variables = (VARIABLE, NEW_VARIABLE) if changing else (VARIABLE,)
        self._given: dict[str, str] = {}

    async def present(self, question: str) -> str:
        self._given = {name: value for name in self._variables if (value := read_variable(name))}
        missing = [name for name in self._variables if name not in self._given]
        if missing and not os.isatty(0):
            self._given |= await _piped(missing)
        return _checked(self._given.get(VARIABLE) or await ask(question, hidden=True))

    async def new(self) -> str:
        password = _checked(
            self._given.get(NEW_VARIABLE) or await ask("New password:", hidden=True)
        )
        await self.confirm(password, "The new password again:", NEW_VARIABLE)
        return password

    async def confirm(self, password: str, question: str, variable: str = VARIABLE) -> None:
        if len(password) < _LEAST:
            wrong = "No account has that name and password, and a" if variable == VARIABLE else "A"
            raise Invalid(f"{wrong} new password needs {_LEAST} characters. Try again.")
        if variable not in self._given and _checked(await ask(question, hidden=True)) != password:
            raise Invalid("The two passwords differ, so nothing was changed. Try again.")


async def _piped(variables: list[str]) -> dict[str, str]:
    """All of the input counts, since a stray line taken for a new password would lock them out."""
    found: list[str] = []
    async with aclosing(stdin.lines()) as lines:
        async for line in lines:
            text = line.decode("utf-8-sig", errors="replace").strip()
            # A script may repeat a new one, as a person would.
            if text and [_checked(text)] != found[-1:]:
                found.append(_checked(text))
            if len(found) > len(variables):
                break
    if len(found) != len(variables):
        which = "new password" if variables == [NEW_VARIABLE] else "password"
        both = "the password and then a different new one, a line each"
        wanted = both if len(variables) > 1 else f"the {which}, alone on a line"
        raise Invalid(
            f"Standard input must hold {wanted}. Or use a terminal, or set "
            f"{' and '.join(variables)}."
        )
    return dict(zip(variables, found, strict=True))


def _checked(password: str) -> str:
    if not password:
        raise Invalid("No password was given, so nothing was changed.")
    if "\ufffd" in password or any(unicodedata.category(x) in ("Cc", "Cs") for x in password):
        raise Invalid("A password is one line of UTF-8 with no control keys in it. Give it again.")
    if len(password) > _MOST:
        raise Invalid(f"A password has at most {_MOST} characters. Check what was given.")
    # Systems differ in how they spell an accent.
    return unicodedata.normalize("NFC", password)


@asynccontextmanager
async def logged_in(
    url: str, name: str | None, *, invite: str = "", passwords: Passwords | None = None
) -> AsyncIterator[Login]:
    """With an invite, someone who has no account gets one. The token ends with the block."""
    directory, passwords = Directory(url), passwords or Passwords()
    name = plain_name(await _asked_name() if name is None else name, "an account's")
    if url.startswith("http:") and not is_loopback_url(url):
        print(
            f"Warning: {visible(url)} is plain HTTP, so others on the network can read your "
            "password. Ask its operator for an https address.",
            file=sys.stderr,
        )
    password = await passwords.present(f"Password for {name} at {url}:")
    try:
        answer = await directory.call("accounts.connect", name=name, secret=password)
    except Unauthenticated as error:
        if error.reason != "bad_login":
            raise
        if not invite:
            raise Unauthenticated(
                f"The password is wrong, or {name} has no open account there. Check --name. "
                "A first account needs an invite.",
                reason=error.reason,
            ) from None
        again = "No account has that name and password. To make one, type the password again:"
        await passwords.confirm(password, again)
        answer = await _register(directory, name, password, invite)
    login = Login(directory, name, answer.token, password)
    try:
        yield login
    finally:
        # The token is kept nowhere and ends within a day, so this must not hide the outcome.
        with suppress(MoothallError, TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                await login.call("accounts.disconnect")


async def _asked_name() -> str:
    usual = login_name()
    if not os.isatty(0):
        return usual
    return await ask(f"Your account's name, new or old [{usual}]:", hidden=False) or usual


async def _register(directory: Directory, name: str, password: str, invite: str) -> Any:
    try:
        return await directory.call("accounts.register", name=name, secret=password, invite=invite)
    except MoothallError as error:
        if error.reason == "invite_used":
            advice = "If you used it yourself, the name or the password is wrong."
            raise Denied(f"{error.message} {advice}", reason=error.reason) from None
        if error.reason != "name_taken":
            raise
        raise Conflict(
            f"The name {name} is taken, in some letter case. If it is yours, the password is "
            "wrong. If not, give another with --name: the invite is still good.",
            reason=error.reason,
        ) from None
