"""The commands that show or make a way into the room: /invite and /pair."""

from datetime import UTC

from moothall.errors import Invalid
from moothall.link import link_warnings
from moothall_terminal.commands.command import Context, command
from moothall_terminal.view.entries import Link
from moothall_terminal.view.notices import INVITATION


@command(
    "/invite [once|revoke]",
    "invite.show",
    "invite.create",
    "invite.revoke",
    "door.describe",
    words=["once", "revoke"],
)
async def invite(room: Context, words: str) -> None:
    """Show the link, make one for one person, or replace it."""
    match words.lower().split():
        case []:
            link = (await room.call("invite.show")).link
            room.output.add(Link(INVITATION, link, link_warnings(link)))
            await _list_door(room)
        case ["once", *role] if role in ([], ["viewer"], ["participant"]):
            made = await room.call("invite.create", role="".join(role))
            invite = made.invite
            about = f"{invite.invite_id} lets one {invite.role} knock, within an hour."
            room.output.add(Link(about, made.link, link_warnings(made.link)))
        case ["revoke"]:
            await room.call("invite.revoke")
        case ["revoke", invite_id]:
            await room.call("invite.revoke", invite_id=invite_id)
            room.print(f"{invite_id} is revoked.")
        case _:
            raise Invalid("Use /invite, /invite once [viewer], or /invite revoke [ID].")


@command("/pair [HOURS]", "device.pair")
async def pair(room: Context, words: str) -> None:
    """Make a link by which your other device answers cards."""
    if words and not (words.isascii() and words.isdecimal() and len(words) < 9):
        raise Invalid("Use /pair, or /pair 2 for a pairing that lasts two hours.")
    made = await room.call("device.pair", hours=int(words or 0))
    how = "with `moothall join` " if made.invite.terminal_only else ""
    about = f"Open {made.invite.invite_id} {how}on your other device within ten minutes."
    room.output.add(Link(about, made.link, [made.warning, *link_warnings(made.link)]))


async def _list_door(room: Context) -> None:
    door = await room.call("door.describe")
    for invite in door.invites:
        until = invite.expires_at.ToDatetime(UTC).astimezone()
        room.print(f"{invite.invite_id} is open for one {invite.role} until {until:%H:%M}.")
    for member in door.banned:
        room.print(f"Banned: {room.view.who(member.member_id)}")
