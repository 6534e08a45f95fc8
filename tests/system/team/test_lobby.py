"""`moothall rooms` and `moothall join @NAME`."""

import asyncio
import hashlib

import pytest

from moothall.errors import MoothallError
from moothall.link import short_name
from moothall.sealed.identity import RoomIdentity
from moothall.v1.team_pb2 import Listing
from moothall_terminal.cli import team_rooms
from moothall_terminal.session.display import Display
from moothall_terminal.ui.lobby.room_list import RoomList
from moothall_terminal.ui.lobby.screen import POLL_SECONDS, Lobby
from moothall_terminal.view import listings
from support.clients.app import Person, Watched
from support.clients.hosts import finished, json_lines
from support.servers.directory import listing_of, publish

HOSTILE = "[red]\x1b[2J\x1b]0;x\x07\rover\x9b\u202e\n@hana/aaaaaa"


class _Lobby(Watched, Lobby):
    pass


@pytest.fixture
async def ada(team, monkeypatch):
    device = await team.device("ada")
    monkeypatch.setenv("MOOTHALL_HOME", str(device.membership.home))
    return device


@pytest.fixture
def lobby(ada, stack, clock):
    room_list = RoomList("acme", lambda _: False)
    return lambda: Person(ada, clock, _Lobby, room_list=room_list).start(stack, (80, 24))


async def listed(team, owner, *paths, **fields):
    room = RoomIdentity()
    await publish(await team.device(owner), room, listing_of(room, *paths, **fields))
    return room.room


async def test_the_list_is_live_and_outlasts_the_directory(team, lobby, clock):
    person = await lobby()
    await person.sees("Nobody in the team has a room open")
    await listed(team, "hana", "src/tax.py", branch="vat", status="working", present=["gus"])
    await clock.pass_wait(POLL_SECONDS)
    await person.sees("Hana      acme/app       vat           working gus      src/tax.py")

    await listed(team, "gus", relay="http://127.0.0.1:9")
    await clock.pass_wait(POLL_SECONDS)
    await person.sees("2 rooms", "> Hana")
    await person.press("up")
    await person.sees("> gus", "on gus's machine")

    await team.directory.stop()
    await clock.pass_wait(POLL_SECONDS)
    await person.sees("The directory does not answer", "as of", "> gus")
    await team.directory.start()
    await clock.pass_wait(POLL_SECONDS)
    await person.no_longer_sees("does not answer")

    await team.remove("ada")
    await clock.pass_wait(POLL_SECONDS)
    await asyncio.wait_for(person.app.left.wait(), 20)
    assert person.app.failure.reason == "not_a_member"


async def test_a_thousand_rooms_can_be_paged_and_filtered(lobby, clock):
    person = await lobby()
    await person.sees("0 rooms")
    rooms = [short_name(hashlib.sha256(b"%d" % n).digest()) for n in range(1000)]
    person.app.room_list.update(
        (Listing(room=x, owner=f"u{n:03}", branch=f"Fix-{n % 10}") for n, x in enumerate(rooms)),
        clock.now(),
    )
    await person.press("end", "pageup")
    await person.sees("> u988", "989/1,000")
    await person.type("fix-7 u9")
    await person.sees("10 of 1,000 rooms")
    await person.type("!\n")
    await person.sees("No room matches")
    await person.press("backspace", "down")
    await person.leaves_by("enter")
    assert person.app.return_value.owner == "u917"


@pytest.mark.threat("B8")
async def test_a_listing_cannot_act_on_the_terminal(team, lobby, capsys):
    fields = dict.fromkeys(("repository", "branch", "workspace", "relay"), HOSTILE)
    await listed(team, "gus", HOSTILE, status="\x1b[2J\n", present=["\x1b]0;x\x07"], **fields)
    await team_rooms.show(json=False, plain=True)
    lines = capsys.readouterr().out.removesuffix("\n").split("\n")
    assert [line[:4] for line in lines] == ["ROOM", "@gus", "  pr", "  ch"]
    person = await lobby()
    await person.sees("[red]<U+001B>[2J")
    assert all(row.isprintable() for row in (*lines, *person.rows))


async def test_a_name_must_lead_to_one_room(team, ada, dead_port):
    async def refusal(wanted):
        with pytest.raises(MoothallError) as raised:
            await team_rooms.join(wanted, None, Display(json=True))
        return raised.value.message

    first, second = [await listed(team, "gus", relay=f"http://127.0.0.1:{dead_port}") for _ in "12"]
    assert (await listings.find(ada, f"<@GUS/{second[:9].upper()}>")).room == second
    assert f"@gus/{first[:6]}" in await refusal("@gus")
    assert "hana has no room" in await refusal("@hana")
    assert "@NAME/ROOM" in await refusal("@")
    assert "on gus's machine only" in await refusal(f"@gus/{first}")


async def test_enter_joins_and_a_refusal_leads_back(team, ada, on_terminal):
    room = await team.room(team_viewers="ask")
    terminal = await on_terminal("rooms")
    for allow, shown in ((False, "Enter knocks"), (True, "The host did not let you in")):
        await terminal.expect(shown)
        terminal.type("\r")
        knock = await room.host.next("join.requested", name="ada")
        await room.host.call("join.decide", request_id=knock.request_id, allow=allow)
    await terminal.expect("access asks to write")
    terminal.type("/quit\r")
    assert (await terminal.program.exit_status(), terminal.echoes()) == (0, True)


async def test_a_script_lists_and_joins(team, ada, moothall, tmp_path_factory):
    room, socket = await team.room(), tmp_path_factory.mktemp("s") / "room"
    (line,) = await json_lines(moothall, "rooms", "--json")
    assert (line["owner"], line["room"]) == ("Hana", room.ready.room)
    guest = await moothall("join", "@hana", "--json", "--serve", socket)
    assert (await guest.event("room.joined"))["role"] == "viewer"
    await guest.call("chat.post", text="hello")
    await room.host.next("chat.posted", text="hello")
    assert socket.is_socket()


async def test_outside_a_team_it_shows_its_help(moothall):
    assert "Usage: moothall rooms" in (await finished(moothall, "rooms")).out
    assert "list, fork" in (await finished(moothall, "rooms", "lsit", status=2)).err
