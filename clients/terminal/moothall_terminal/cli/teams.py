"""The commands of `moothall team` and `moothall account`."""

from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import App, Parameter, validators

team = App(name="team", help="Create or join a team, whose members see each other's rooms.")
account = App(name="account", help="Change your password, or as an admin run a directory.")

Json = Annotated[bool, Parameter(help="Print JSON lines.")]
Name = Annotated[str | None, Parameter(help="Your account's name. A terminal asks for it.")]


def _run(command: Coroutine[Any, Any, None], *, json: bool = False) -> None:
    """Ctrl-C at a prompt must not look like success to a script."""
    from moothall.cli import process

    process.run(command, json=json, signals=False)


@team.command
def create(
    team_name: str,
    /,
    *,
    directory: str,
    invite: str | None = None,
    name: Name = None,
    json: Json = False,
) -> None:
    """Found a team, as its owner, and enrol this device.

    Parameters
    ----------
    team_name
        Up to 32 letters, digits, dots, dashes and underscores.
    directory
        The directory's HTTP address.
    invite
        If you have no account: a code from `moothall account invite`, or the bootstrap secret.
    """
    from moothall_terminal.cli.handlers import teams

    _run(teams.create(team_name, directory, invite, name, json=json), json=json)


@team.command
def invite(*, json: Json = False) -> None:
    """As an owner, print a link that lets one person join."""
    from moothall_terminal.cli.handlers import teams

    _run(teams.invite(json=json), json=json)


@team.command
def join(link: str | None = None, /, *, name: Name = None, json: Json = False) -> None:
    """Join a team, or enrol another device. If you have no account, it makes one.

    Parameters
    ----------
    link
        From `team invite`, or for a member from `team members`. The default is this device's team.
    """
    from moothall_terminal.cli.handlers import teams

    _run(teams.join(link, name, json=json), json=json)


@team.command
def members(*, json: Json = False) -> None:
    """List the members, their devices and their open rooms."""
    from moothall_terminal.cli.handlers import teams

    _run(teams.members(json=json), json=json)


@team.command
def remove(member: str | None = None, /, *, device: str | None = None) -> None:
    """Remove a member, or one device.

    Parameters
    ----------
    member
        Their name. Only an owner can remove them.
    device
        A fingerprint from `team members`: one of yours, or as an owner anyone's.
    """
    from moothall_terminal.cli.handlers import teams

    _run(teams.remove(member, device))


@team.command
def leave(*, to: str | None = None, local: bool = False) -> None:
    """Leave the team, with all of your devices.

    Parameters
    ----------
    to
        The member who becomes an owner. The last owner must name one.
    local
        Only forget the team on this device, as when its directory has gone for good.
    """
    from moothall_terminal.cli.handlers import teams

    _run(teams.leave(to, local=local))


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class AccountFlags:
    directory: str | None = None
    """The directory's HTTP address. The default is your team's."""
    name: str | None = None
    """Your account's name. The default is your name in the team."""


_NO_FLAGS = AccountFlags()


@account.command
def password(*, flags: AccountFlags = _NO_FLAGS) -> None:
    """Change your password. Your devices stay enrolled."""
    from moothall_terminal.cli.handlers import accounts

    _run(accounts.change_password(flags))


@account.command(name="invite")
def invite_account(*, flags: AccountFlags = _NO_FLAGS, json: Json = False) -> None:
    """As an admin, print a code with which one person makes an account and founds a team."""
    from moothall_terminal.cli.handlers import accounts

    _run(accounts.invite(flags, json=json), json=json)


@account.command
def disable(account_name: str, /, *, flags: AccountFlags = _NO_FLAGS) -> None:
    """As an admin, shut an account."""
    from moothall_terminal.cli.handlers import accounts

    _run(accounts.set_disabled(flags, account_name, disabled=True))


@account.command
def enable(account_name: str, /, *, flags: AccountFlags = _NO_FLAGS) -> None:
    """As an admin, open a disabled account again."""
    from moothall_terminal.cli.handlers import accounts

    _run(accounts.set_disabled(flags, account_name, disabled=False))


@account.command
def audit(
    *,
    last: Annotated[int, Parameter(validator=validators.Number(gt=0))] = 50,
    flags: AccountFlags = _NO_FLAGS,
    json: Json = False,
) -> None:
    """As an admin, print the directory's audit trail, the latest first.

    Parameters
    ----------
    last
        How many records. The default is 50.
    """
    from moothall_terminal.cli.handlers import accounts

    _run(accounts.audit(flags, last, json=json), json=json)
