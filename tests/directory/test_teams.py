"""Teams, each test on SQLite and on two replicas with PostgreSQL."""

import base64

import pytest

from moothall.checkpoint.tokens import DAY
from moothall.sealed.identity import RoomIdentity
from moothall.team.directory import Directory as Client
from moothall.team.keys import Key, fingerprint
from moothall.transport.envelope import MAX_ENVELOPE_BYTES
from moothall.v1.team_pb2 import Roster
from moothall_directory.storage import device_store, team_store
from support.servers.directory import outcomes, publish, refusal

NO_TEAM = "a" * 26


async def roll(device):
    return [(x.name, x.owner, len(x.devices)) for x in (await device.roster()).members]


async def test_a_teams_invite_works_once_for_a_week_and_for_that_team(directory, team, clock):
    async def join(name, invite, team=directory.team):
        return (await outcomes(directory.call("teams.join", name, team=team, invite=invite)))[0]

    ada, cy = team[0], await directory.member("cy")
    first, second, late = [await directory.team_invite() for _ in range(3)]
    other = (await directory.call("teams.create", directory.admin, name="x"))["team"]["team"]
    assert directory.team == fingerprint(ada.membership.team_key)

    assert await join(cy, first, other) == await join(cy, await directory.invite()) == "bad_invite"
    assert await join(directory.tokens["ben"], first) == "ok"
    assert (await directory.register("BEN", first))["reason"] == "name_taken"
    assert await outcomes(
        directory.call("teams.join", cy, team=directory.team, invite=first),
        directory.other.call("teams.join", directory.admin, team=directory.team, invite=first),
    ) == ["invite_used", "ok"]
    assert (await directory.register("dee", first))["reason"] == "invite_used"
    assert (await directory.register("dee", second))["role"] == "member"
    clock.advance(7 * DAY)
    assert (await directory.register("eve", late))["reason"] == "invite_expired"

    members = await roll(ada)
    assert members[:2] == [("Ada", True, 1), ("ben", False, 1)]
    assert ("dee", False, 0) in members
    assert len(members) == 4


@pytest.mark.threat("C6")
async def test_only_the_owner_rules_a_team_and_to_outsiders_it_does_not_exist(directory, team):
    ada, ben = team
    hers = ada.membership.key.fingerprint
    owners = {
        "teams.invite": {},
        "teams.remove": {"name": "ada"},
        "teams.leave": {"successor": "ada"},
        "devices.remove": {"device": hers},
    }
    for op, fields in owners.items():
        assert await refusal(ben.call(op, team=directory.team, **fields)) == "not_the_owner"

    # The admin owns another team, which gives her nothing here.
    await directory.call("teams.create", directory.admin, name="mine")
    key = {"key": base64.b64encode(Key().public).decode()}
    anyones = {"teams.roster": {}, "listings.list": {}, "teams.join": {}, "devices.enrol": key}
    for op, fields in (owners | anyones).items():
        real = await directory.call(op, directory.admin, team=directory.team, **fields)
        assert real == await directory.call(op, directory.admin, team=NO_TEAM, **fields)
        assert real["reason"] == "not_a_member"

    # A device's token is for one team, even where its account owns the other.
    second = (await directory.call("teams.create", directory.tokens["Ada"], name="b"))["team"]
    for op in ("teams.invite", "teams.roster", "teams.leave", "listings.list"):
        assert await refusal(ada.call(op, team=second["team"])) == "not_a_member"
    assert await roll(ada) == [("Ada", True, 1), ("ben", False, 1)]


async def test_an_owner_leaves_to_a_successor_and_the_last_member_ends_the_team(directory, team):
    ada, ben = team
    way_back, ours = await directory.team_invite(), {"team": directory.team}

    assert await refusal(ada.call("teams.remove", **ours, name="ADA")) == "conflict"
    assert await refusal(ada.call("teams.remove", **ours, name="hana")) == "no_member"
    assert await refusal(ada.call("teams.leave", **ours)) == "successor_needed"
    for stranger in ("hana", "ada"):
        assert await refusal(ada.call("teams.leave", **ours, successor=stranger)) == "no_member"
    await publish(ada, RoomIdentity())
    await ada.call("teams.leave", **ours, successor="BEN")

    assert (await roll(ben), await ben.listings()) == ([("ben", True, 1)], [])
    again = await directory.call("teams.join", directory.tokens["Ada"], **ours, invite=way_back)
    assert again["reason"] == "bad_invite"
    last = (await ben.call("teams.invite", **ours)).invite
    await ben.call("teams.leave", **ours)
    assert await refusal(ben.roster()) == "not_a_member"
    assert (await directory.register("cy", last))["reason"] == "bad_invite"
    await directory.stop()
    assert await (await directory.start()).metric("moothall_directory_teams") == 0


async def test_a_disabled_account_is_out_of_its_teams_until_it_is_enabled(directory, team):
    ada, ben = team
    token, invite = await directory.device_token(ada), await directory.team_invite()
    await publish(ada, RoomIdentity())

    await directory.other.call("accounts.set_disabled", directory.admin, name="ada", disabled=True)
    assert (await roll(ben), await ben.listings()) == ([("ben", False, 1)], [])
    assert await refusal(ada.roster()) == "not_a_member"
    assert (await directory.register("ada2", invite))["reason"] == "bad_invite"

    await directory.call("accounts.set_disabled", directory.admin, name="ada", disabled=False)
    assert (await directory.call("listings.list", token))["reason"] == "token_revoked"
    assert (await roll(ada), await ada.listings()) == ([("Ada", True, 1), ("ben", False, 1)], [])


async def test_teams_members_invites_and_devices_have_limits(directory, team, monkeypatch):
    monkeypatch.setattr(team_store, "MAX_TEAMS", 2)
    monkeypatch.setattr(team_store, "MAX_MEMBERS", 2)
    monkeypatch.setattr(team_store, "MAX_OPEN_INVITES", 2)
    monkeypatch.setattr(device_store, "MAX_DEVICES", 2)
    ada, ours = directory.tokens["Ada"], {"team": directory.team}

    async def race(op, fields):
        replicas = [directory, directory.other] * 2
        return await outcomes(*(Client(each.url).call(op, ada, **fields()) for each in replicas))

    invite = await directory.team_invite()
    assert await race("teams.create", lambda: {"name": "x"}) == ["ok", *["too_many_teams"] * 3]
    assert set(await race("teams.invite", lambda: ours)) == {"too_many_invites"}
    enrolled = await race("devices.enrol", lambda: ours | {"key": Key().public})
    assert enrolled == ["ok", *["too_many_devices"] * 3]

    # A refusal costs neither the invite nor the name.
    assert (await directory.register("cy", invite))["reason"] == "team_full"
    await directory.call("teams.remove", ada, **ours, name="ben")
    assert "token" in await directory.register("cy", invite)


def test_the_largest_roster_fits_an_envelope():
    member = Roster.Member(name="n" * 32, devices=[NO_TEAM] * device_store.MAX_DEVICES)
    largest = Roster(members=[member] * team_store.MAX_MEMBERS).SerializeToString()
    assert len(base64.b64encode(largest)) < 0.75 * MAX_ENVELOPE_BYTES
