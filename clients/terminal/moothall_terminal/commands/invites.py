"""What /invite and /pair take, and how they show a way into the room."""

from datetime import UTC

from moothall.client import Room
from moothall.errors import Invalid
from moothall.link import link_warnings
from moothall_terminal.view.notices import INVITATION
from moothall_terminal.view.output import Output
from moothall_terminal.view.room_view import RoomView


async def handle_input(room: Room, view: RoomView, output: Output, words: str) -> None:
    match words.lower().split():
        case []:
            link = (await room.call("invite.show")).link
            output.link(INVITATION, link, link_warnings(link))
            await _list_door(room, view, output)
        case ["once", *role] if role in ([], ["viewer"], ["participant"]):
            made = await room.call("invite.create", role="".join(role))
            invite = made.invite
            about = f"{invite.invite_id} lets one {invite.role} knock, within an hour."
            output.link(about, made.link, link_warnings(made.link))
        case ["revoke"]:
            await room.call("invite.revoke")
        case ["revoke", invite_id]:
            await room.call("invite.revoke", invite_id=invite_id)
            output.note(f"{invite_id} is revoked.", "")
        case _:
            raise Invalid("Use /invite, /invite once [viewer], or /invite revoke [ID].")


async def pair(room: Room, output: Output, words: str) -> None:
    if words and not (words.isascii() and words.isdecimal() and len(words) < 9):
        raise Invalid("Use /pair, or /pair 2 for a pairing that lasts two hours.")
    made = await room.call("device.pair", hours=int(words or 0))
    how = "with `moothall join` " if made.invite.terminal_only else ""
    about = f"Open {made.invite.invite_id} {how}on your other device within ten minutes."
    output.link(about, made.link, [made.warning, *link_warnings(made.link)])


async def _list_door(room: Room, view: RoomView, output: Output) -> None:
    door = await room.call("door.describe")
    for invite in door.invites:
        until = invite.expires_at.ToDatetime(UTC).astimezone()
        output.note(f"{invite.invite_id} is open for one {invite.role} until {until:%H:%M}.", "")
    for member in door.banned:
        output.note(f"Banned: {view.who(member.member_id)}", "")
