"""The commands of `moothall team`."""

import shlex
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from moothall.address import is_loopback_url
from moothall.cli.text import visible, write_line
from moothall.errors import Conflict, Invalid, MoothallError
from moothall.link import SHORT_NAME, WRAPPING, relay_url
from moothall.state.home import SOCKET_NAME, answers, moothall_home, private_folder
from moothall.team.device import Device, enrol
from moothall.team.directory import Directory
from moothall.team.link import TeamLink
from moothall.team.membership import Membership
from moothall.timestamps import local_time
from moothall_terminal.ui.passwords import logged_in, plain_name
from moothall_terminal.view.listings import OUT_OF_TEAM
from moothall_terminal.view.tables import aligned

team = App(name="team")

Json = Annotated[bool, Parameter(help="Print JSON lines.")]
Name = Annotated[str | None, Parameter(help="Your account's name. A terminal asks for it.")]
_LEAVING_ADVICE = {
    "unreachable": "If it has gone for good, use `moothall team leave --local`.",
    "successor_needed": "Use `moothall team leave --to NAME`.",
}


async def this_device() -> Device:
    device = Device(Membership.load(moothall_home()))
    await device.renew_if_due()
    return device


@team.command
async def create(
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
    team_name, url = plain_name(team_name, "a team's"), relay_url(directory, "directory")
    home = private_folder(moothall_home())
    if mine := Membership.find(home):
        raise _one_team(mine)
    await Directory(url).challenge()
    async with logged_in(url, name, invite=(invite or "").strip(WRAPPING)) as login:
        team_id = (await login.call("teams.create", name=team_name)).team.team
        try:
            mine = await enrol(home, url, login.token, team_id)
        except (MoothallError, OSError) as error:
            raise Conflict(
                f"The team was made, but this device was not enrolled ({error}). "
                f"Run `moothall team join {TeamLink(url, team_id)}`."
            ) from None
    _welcome(mine, "Created", "`moothall team invite` brings someone in.", json=json)


@team.command
async def join(link: str | None = None, /, *, name: Name = None, json: Json = False) -> None:
    """Join a team, or enrol another device. If you have no account, it makes one.

    Parameters
    ----------
    link
        From `team invite`, or for a member from `team members`. The default is this device's team.
    """
    home = moothall_home()
    old = Membership.load(home) if link is None else Membership.find(home)
    target = TeamLink(old.directory, old.team) if old and not link else TeamLink.parse(link or "")
    if old and old.team != target.team:
        raise _one_team(old)
    if old and old.directory == target.directory and await _is_enrolled():
        _welcome(old, "Already in", "Nothing was changed.", json=json)
        return
    private_folder(home)
    await Directory(target.directory).challenge()
    name = old.name if old and not name else name
    async with logged_in(target.directory, name, invite=target.invite) as login:
        mine = await enrol(home, target.directory, login.token, target.team, target.invite)
        if old:
            # Its key is gone, and the directory may have dropped it already.
            with suppress(MoothallError):
                await login.call("devices.remove", team=mine.team, device=old.key.fingerprint)
    _welcome(mine, "Joined", "`moothall rooms` shows its rooms.", json=json)


async def _is_enrolled() -> bool:
    try:
        await (await this_device()).roster()
    except MoothallError as error:
        if error.reason not in OUT_OF_TEAM:
            raise
        return False
    return True


def _one_team(mine: Membership) -> Conflict:
    return Conflict(
        f"This device is in the team {mine.team_name}, and can be in one at a time. "
        "Run `moothall team leave`, or use another MOOTHALL_HOME.",
        reason="in_a_team",
    )


def _welcome(mine: Membership, done: str, advice: str, *, json: bool) -> None:
    if json:
        write_line(_about(mine))
        return
    print(f"{done} the team {visible(mine.team_name)} as {mine.name}. {advice}")
    print(f"This device's fingerprint is {mine.key.fingerprint}.")
    print("Teammates can watch the rooms that you open, unless you host with --private.")
    if done != "Already in" and _has_open_room(mine.home):
        print("A room that is open now is listed once you reopen it.")


def _about(mine: Membership) -> dict[str, str]:
    return {
        "team": mine.team,
        "team_name": mine.team_name,
        "name": mine.name,
        "device": mine.key.fingerprint,
        "expires_at": mine.certified.expires_at.ToJsonString(),
    }


def _has_open_room(home: Path) -> bool:
    return any(map(answers, home.glob(f"rooms/*/{SOCKET_NAME}")))


async def _link(mine: Membership) -> TeamLink:
    """By the address that others use, which may not be ours."""
    described = await Directory(mine.directory).call("directory.describe")
    return TeamLink(relay_url(described.public_url or mine.directory, "directory"), mine.team)


@team.command
async def invite(*, json: Json = False) -> None:
    """As an owner, print a link that lets one person join."""
    device = await this_device()
    way_in = await _link(device.membership)
    made = await device.call("teams.invite", team=way_in.team)
    link = TeamLink.parse(f"{way_in}#{made.invite}")
    if json:
        write_line({"link": str(link), "expires_at": made.expires_at.ToJsonString()})
        return
    print(link, flush=True)
    until = local_time(made.expires_at.seconds)
    print(f"It lets one person run `moothall team join LINK`, until {until}.", file=sys.stderr)
    if is_loopback_url(link.directory):
        print(
            "It works on this machine only. For others, give the directory a --public-url.",
            file=sys.stderr,
        )


@team.command
async def members(*, json: Json = False) -> None:
    """List the members, their devices and their open rooms."""
    device = await this_device()
    mine, roster = device.membership, await device.roster()
    rooms = Counter(each.owner.lower() for each in await device.listings())
    people = sorted(roster.members, key=lambda each: each.name.lower())
    link = await _link(mine)
    if json:
        listed = [
            {
                "name": each.name,
                "owner": each.owner,
                "devices": list(each.devices),
                "rooms": rooms[each.name.lower()],
            }
            for each in people
        ]
        write_line(_about(mine) | {"link": str(link), "members": listed})
        return
    table = [("NAME", "ROLE", "ROOMS", "DEVICES")]
    for each in people:
        first, *others = [
            f"{x} (this one)" if x == mine.key.fingerprint else x for x in each.devices or [""]
        ]
        role, count = "owner" if each.owner else "member", rooms[each.name.lower()]
        table.append((each.name, role, f"{count} open" if count else "-", first or "-"))
        table += [("", "", "", other) for other in others]
    print(*aligned(table), sep="\n")
    print(f"\nTo enrol another device of yours in {visible(mine.team_name)}, run there:")
    print(f"  moothall team join {shlex.quote(str(link))}")


@team.command
async def remove(member: str | None = None, /, *, device: str | None = None) -> None:
    """Remove a member, or one device.

    Parameters
    ----------
    member
        Their name. Only an owner can remove them.
    device
        A fingerprint from `team members`: one of yours, or as an owner anyone's.
    """
    if bool(member) == bool(device):
        raise Invalid("Give a member's name, or --device FINGERPRINT, and not both.")
    if member:
        await _remove_member(plain_name(member, "a member's"))
    else:
        await _remove_device((device or "").strip(WRAPPING).lower())


async def _remove_member(name: str) -> None:
    device = await this_device()
    if name.lower() == device.membership.name.lower():
        raise Invalid("That is you. Use `moothall team leave`.")
    await device.call("teams.remove", team=device.membership.team, name=name)
    print(f"Removed {name}. Their listings are gone, and their seats go within 30 seconds.")


async def _remove_device(fingerprint: str) -> None:
    if not SHORT_NAME.fullmatch(fingerprint):
        raise Invalid("A fingerprint has 26 characters. Copy it from `moothall team members`.")
    device = await this_device()
    await device.call("devices.remove", team=device.membership.team, device=fingerprint)
    if fingerprint == device.membership.key.fingerprint:
        device.membership.forget()
        print("Removed this device. You are still a member, and can enrol it again.")
    else:
        print(f"Removed the device {fingerprint}. Its seats go within 30 seconds.")


@team.command
async def leave(*, to: str | None = None, local: bool = False) -> None:
    """Leave the team, with all of your devices.

    Parameters
    ----------
    to
        The member who becomes an owner. The last owner must name one.
    local
        Only forget the team on this device, as when its directory has gone for good.
    """
    mine = Membership.load(moothall_home())
    if local and to:
        raise Invalid("--local tells the directory nothing, so it cannot go with --to. Drop one.")
    successor = plain_name(to, "a member's") if to else ""
    outcome = f"So have your other devices.{f' {successor} is an owner.' * bool(successor)}"
    try:
        if local:
            outcome = "The directory was not told, so you are still on its roster."
        else:
            await _resign(mine, successor)
    except MoothallError as error:
        if error.reason in _LEAVING_ADVICE:
            advice = _LEAVING_ADVICE[error.reason]
            raise type(error)(f"{error.message} {advice}", reason=error.reason) from None
        if error.reason != "not_a_member":
            raise
        outcome = "The directory had removed it already."
    mine.forget()
    print(f"This device has left the team {visible(mine.team_name)}. {outcome}")
    if local and _has_open_room(mine.home):
        print("A room that is open now stays listed until you close it.")


async def _resign(mine: Membership, successor: str) -> None:
    try:
        await Device(mine).call("teams.leave", team=mine.team, successor=successor)
    except MoothallError as error:
        if error.reason != "certificate_expired":
            raise
        async with logged_in(mine.directory, mine.name) as login:
            await login.call("teams.leave", team=mine.team, successor=successor)
