"""A team on two directory replicas. Its relay, rooms and members are in the test's process."""

import pytest

from moothall.team.device import Device, enrol
from moothall.team.directory import Directory
from moothall_hostd.team.listing import RENEW_SECONDS
from moothall_hostd.team.roster import REFRESH_SECONDS
from support.clients.wire import metric
from support.clock import ManualClock
from support.rooms import OpenRoom, refusal
from system.stack.engine import eventually
from system.stack.replicas import Replicas

pytestmark = pytest.mark.usefixtures("images")


async def test_a_member_joins_works_and_is_removed_and_a_replica_dies_on_the_way(
    stack, start_relay, tmp_path
):
    replicas, relay = await Replicas(stack).start(tmp_path), await start_relay()
    first, second = replicas.nodes
    directory, balancer = Directory(replicas.url), replicas.balancer
    # Made only now, since it must stay near the containers' time.
    clock = ManualClock()

    async def register(name, invite):
        account = {"name": name, "secret": "correct horse", "invite": invite}
        return (await directory.call("accounts.register", **account)).token

    async def device(name, token):
        return Device(await enrol(tmp_path / name, replicas.url, token, team))

    async def open_room(owner, **options):
        mine, workspace = owner.membership, tmp_path / f"work-{owner.membership.name}"
        workspace.mkdir()
        room = OpenRoom(stack, mine.home, workspace, clock)
        await room.open(relay=relay.url, membership=mine, **options)
        await room.host.next("listing.changed", listed=True)
        return room

    async def listed(seen_by):
        return {each.owner: each for each in await seen_by.listings()}

    # A team forms, its calls taking turns between the replicas.
    hanas_token = await register("hana", replicas.bootstrap)
    team = (await directory.call("teams.create", hanas_token, name="acme")).team.team
    hana = await device("hana", hanas_token)
    invite = (await hana.call("teams.invite", team=team)).invite
    ada = await device("ada", await register("ada", invite))
    assert 0 not in await replicas.each("moothall_calls_total", outcome="ok")

    # The rooms are listed through one replica, and found through the other.
    balancer.nodes = [first]
    room = await open_room(hana, model=["On it.", "The cache was stale."])
    adas_room = await open_room(ada)
    assert await replicas.each("moothall_directory_listings") == [2, 0]
    balancer.nodes = [second]
    guest = await room.enter(ada, (await listed(ada))["hana"])
    assert (guest.client.seat.name, guest.client.seat.role) == ("ada", "viewer")
    assert (await refusal(guest.prompt())).type == "denied"
    asked = await guest.call("access.request")

    # It dies with both streams open, just after it has stored an invite.
    balancer.nodes = [first]
    late_invite = (await hana.call("teams.invite", team=team)).invite
    balancer.nodes = [second]
    await first.do("kill")
    assert (await listed(ada)).keys() == {"hana", "ada"}

    async def both_streams_have_moved():
        return await metric(second.url, "moothall_directory_listings") == 2

    await clock.pass_wait(RENEW_SECONDS, waiters=2)
    await eventually(both_streams_have_moved, "the rooms on the other replica")
    await directory.call("teams.invite", hanas_token, team=team)
    bo = await device("bo", await register("bo", late_invite))

    # Ada is allowed to write, and her own room gets a briefing.
    await room.host.call("access.decide", request_id=asked.request_id, allow=True)
    await guest.run("Why is it slow?")
    assert guest.seen("message.finished")[-1].text == "On it."
    await adas_room.host.call("briefing.ask", name="hana", question="What have you learned?")
    card = await room.host.next("briefing.requested", held=True)
    await room.host.call("briefing.decide", request_id=card.request_id, allow=True)
    answer = await adas_room.host.next("briefing.received")
    assert (answer.teammate.name, answer.briefing.text) == ("hana", "The cache was stale.")
    assert not guest.seen("connection.lost")
    for each in (room, adas_room):
        assert [x.error.reason for x in each.host.seen("listing.changed") if x.error.reason] == []

    # She is removed. Her listing goes at once, and her seat with the host's next roster.
    await hana.call("teams.remove", team=team, name="ada")
    assert (await listed(bo)).keys() == {"hana"}
    assert (await refusal(ada.listings())).reason == "not_a_member"
    await clock.pass_wait(REFRESH_SECONDS - RENEW_SECONDS)
    assert (await guest.ended()).reason == "not_a_member"
    assert (await refusal(room.enter(ada, (await listed(bo))["hana"]))).reason == "not_a_member"
    assert sorted(each.name for each in (await bo.roster()).members) == ["bo", "hana"]
