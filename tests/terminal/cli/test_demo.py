import pytest

from moothall_hostd.room.members.door import KNOCK_SECONDS
from moothall_terminal.cli.demo import _GuestProgress, _guests
from support.rooms import running


@pytest.mark.parametrize("allow", [True, False])
async def test_the_scripted_guests_knock_until_they_are_answered(allow, open_room, clock):
    room, progress = await open_room(), _GuestProgress()

    def is_over():
        for event in room.host.events:
            progress.follow(event)
        return progress.over.is_set()

    async with running(_guests(room.link)):
        await room.host.until(lambda: len(room.host.seen("join.requested")) == 2)
        clock.advance(KNOCK_SECONDS)
        await room.host.until(lambda: len(room.host.seen("join.requested")) == 4)
        for again in room.host.seen("join.requested")[2:]:
            assert not is_over()
            await room.host.call("join.decide", request_id=again.request_id, allow=allow)
        await room.host.until(is_over)
    # This model changes nothing, so there is nothing to propose.
    assert len(room.host.seen("thread.closed")) == 2 * allow


async def test_in_a_team_the_demo_is_not_listed_and_ends_at_a_no(team, on_terminal):
    home = (await team.device("hana")).membership.home
    terminal = await on_terminal("demo", "--plain", MOOTHALL_HOME=str(home), NO_COLOR="1")
    await terminal.expect("The room is private")
    await terminal.expect("/yes k2")
    terminal.type("/no k1\n/no k2\n")
    await terminal.expect("The log is verified")
    assert await terminal.program.exit_status() == 0
