"""The commands that talk to the people in the room, and manage their seats."""

from moothall_terminal.commands.command import Context, calling, command, split
from moothall_terminal.view.room_view import PASS_ROLES

say = calling("/say TEXT", "chat.post", "text", "Talk to people. The model does not see it.")
access = calling("/access [NOTE]", "access.request", "note", "Ask the host to let you prompt.")
kick = calling("/kick MEMBER", "member.kick", "member_id", "Remove a guest or a device.")
ban = calling(
    "/ban MEMBER",
    "member.kick",
    "member_id",
    "Remove a guest, whose key can then not knock.",
    ban=True,
)
unban = calling("/unban MEMBER", "ban.lift", "member_id", "Let them knock again.")
leave = calling("/leave", "member.leave", "", "Give up your seat.")


@command("/tell MEMBER TEXT", "chat.post")
async def tell(room: Context, words: str) -> None:
    """Talk to one person."""
    member, text = split(words)
    await room.call("chat.post", to=room.member_id(member), text=text)


@command("/who", "room.describe")
async def who(room: Context, _: str) -> None:
    """List the members, their leave to run, the queue and the mode."""
    described = await room.call("room.describe")
    for member in described.members:
        where = "by a pass" if member.role in PASS_ROLES else "here" if member.here else "away"
        device = member.teammate.device and f", teammate on device {member.teammate.device}"
        threads = "every thread" if member.leave.every_thread else " ".join(member.leave.thread_ids)
        leave = threads and f", with leave to run in {threads}"
        room.print(f"[{member.member_id}] {member.role}, {where}{device}{leave}: {member.name}")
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
    await room.call("member.set_role", member_id=room.member_id(member), role=role.lower())
