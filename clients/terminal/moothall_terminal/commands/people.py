"""The commands that talk to the people in the room, and manage their seats."""

from moothall_terminal.commands.command import Context, command, split
from moothall_terminal.commands.member_names import member_id
from moothall_terminal.view.room_view import PASS_ROLES


@command("/say TEXT", "chat.post")
async def say(room: Context, words: str) -> None:
    """Talk to people. The model does not see it."""
    await room.call("chat.post", text=words)


@command("/tell MEMBER TEXT", "chat.post")
async def tell(room: Context, words: str) -> None:
    """Talk to one person."""
    member, text = split(words)
    await room.call("chat.post", to=member_id(room.view, member), text=text)


@command("/access [NOTE]", "access.request")
async def access(room: Context, words: str) -> None:
    """Ask the host to let you prompt."""
    await room.call("access.request", note=words)


@command("/who", "room.describe")
async def who(room: Context, _: str) -> None:
    """List the members, the queue and the mode."""
    described = await room.call("room.describe")
    for member in described.members:
        where = "by a pass" if member.role in PASS_ROLES else "here" if member.here else "away"
        device = member.teammate.device and f", teammate on device {member.teammate.device}"
        room.print(f"[{member.member_id}] {member.role}, {where}{device}: {member.name}")
    if described.HasField("running"):
        room.print(f"Running: {described.running.run_id}")
    if described.queue:
        room.print(f"Queued: {', '.join(run.run_id for run in described.queue)}")
    taint = " The context is tainted." if described.tainted else ""
    room.print(f"Mode: {described.mode}. Model: {described.model}.{taint}")


@command("/role MEMBER ROLE", "member.set_role", words=["participant", "viewer"])
async def role(room: Context, words: str) -> None:
    """Make a guest a viewer or a participant."""
    member, _, role = words.rpartition(" ")
    await room.call("member.set_role", member_id=member_id(room.view, member), role=role.lower())


@command("/kick MEMBER", "member.kick")
async def kick(room: Context, words: str) -> None:
    """Remove a guest or a device."""
    await room.call("member.kick", member_id=member_id(room.view, words))


@command("/ban MEMBER", "member.kick")
async def ban(room: Context, words: str) -> None:
    """Remove a guest, whose key can then not knock."""
    await room.call("member.kick", member_id=member_id(room.view, words), ban=True)


@command("/unban MEMBER", "ban.lift")
async def unban(room: Context, words: str) -> None:
    """Let them knock again."""
    await room.call("ban.lift", member_id=member_id(room.view, words))


@command("/leave", "member.leave")
async def leave(room: Context, _: str) -> None:
    """Give up your seat."""
    await room.call("member.leave")
