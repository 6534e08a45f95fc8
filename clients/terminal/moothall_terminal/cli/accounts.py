"""The commands of `moothall account`."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Annotated

from cyclopts import App, Parameter, validators

from moothall.cli.text import visible, write_line
from moothall.errors import Denied, Invalid, MoothallError
from moothall.link import relay_url
from moothall.state.home import moothall_home
from moothall.team.device import Device
from moothall.team.directory import Directory
from moothall.team.membership import Membership
from moothall.timestamps import local_time
from moothall.transport.envelope import to_json
from moothall.v1.directory_pb2 import AuditRecord
from moothall_terminal.cli.teams import Json
from moothall_terminal.ui.passwords import Login, Passwords, logged_in, plain_name
from moothall_terminal.view.tables import aligned

account = App(name="account")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class AccountFlags:
    """The flags that say whose account acts, and on which directory."""

    directory: str | None = None
    """The directory's HTTP address. The default is your team's."""
    name: str | None = None
    """Your account's name. The default is your name in the team."""


@asynccontextmanager
async def _as_account(
    flags: AccountFlags, passwords: Passwords | None = None
) -> AsyncIterator[Login]:
    mine = None if flags.directory and flags.name else Membership.find(moothall_home())
    url = relay_url(flags.directory, "directory") if flags.directory else mine and mine.directory
    if not url:
        raise Invalid("This device is in no team, so give the directory with --directory URL.")
    # Nobody should type a password for a directory that does not answer.
    await Directory(url).call("directory.describe")
    name = flags.name
    if mine and mine.directory == url:
        name = name or mine.name
        with suppress(MoothallError):
            await Device(mine).renew_if_due()
    async with logged_in(url, name, passwords=passwords) as login:
        try:
            yield login
        except Denied as error:
            if error.reason:
                raise
            raise Denied(
                f"Only the directory's admin can do that, and {login.name} is not one."
            ) from None


@account.command
async def password(*, flags: AccountFlags = AccountFlags()) -> None:
    """Change your password. Your devices stay enrolled."""
    passwords = Passwords(changing=True)
    async with _as_account(flags, passwords) as login:
        new = await passwords.new()
        await login.call("accounts.set_credentials", secret=login.password, new_secret=new)
    print(f"Changed the password of {login.name}. Enrolled devices stay enrolled.")


@account.command(name="invite")
async def invite_account(*, flags: AccountFlags = AccountFlags(), json: Json = False) -> None:
    """As an admin, print a code with which one person makes an account and founds a team."""
    async with _as_account(flags) as login:
        made = await login.call("accounts.invite")
    if json:
        write_line(to_json(made))
        return
    print(visible(made.invite), flush=True)
    print(
        f"It works once, until {local_time(made.expires_at.seconds)}: "
        f"moothall team create NAME --directory {login.directory.server.url} --invite CODE\n"
        "To bring someone into your own team, use `moothall team invite`.",
        file=sys.stderr,
    )


@account.command
async def disable(account_name: str, /, *, flags: AccountFlags = AccountFlags()) -> None:
    """As an admin, shut an account."""
    await _set_disabled(flags, account_name, disabled=True)


@account.command
async def enable(account_name: str, /, *, flags: AccountFlags = AccountFlags()) -> None:
    """As an admin, open a disabled account again."""
    await _set_disabled(flags, account_name, disabled=False)


async def _set_disabled(flags: AccountFlags, given: str, *, disabled: bool) -> None:
    name = plain_name(given, "an account's")
    async with _as_account(flags) as login:
        await login.call("accounts.set_disabled", name=name, disabled=disabled)
    print(f"{'Disabled' if disabled else 'Enabled'} the account {name}.")


@account.command
async def audit(
    *,
    last: Annotated[int, Parameter(validator=validators.Number(gt=0))] = 50,
    flags: AccountFlags = AccountFlags(),
    json: Json = False,
) -> None:
    """As an admin, print the directory's audit trail, the latest first.

    Parameters
    ----------
    last
        How many records. The default is 50.
    """
    records: list[AuditRecord] = []
    async with _as_account(flags) as login:
        before = 0
        while len(records) < last:
            page = await login.call("audit.list", before=before)
            records += page.records[: last - len(records)]
            if not (page.records and (before := page.next)):
                break
    if json:
        for record in records:
            write_line(to_json(record))
        return
    headings = ("TIME", "ACCOUNT", "ADDRESS", "OPERATION", "OUTCOME")
    print(*aligned([headings, *map(_cells, records)]), sep="\n", flush=True)


def _cells(record: AuditRecord) -> tuple[str, ...]:
    outcome = f"{record.outcome} ({record.reason})" if record.reason else record.outcome
    at = local_time(record.at.seconds)
    return at, record.account or "-", record.address, record.op, outcome
