"""Certificates, and logging in with one."""

import asyncio
import threading

import pytest

from moothall.checkpoint.tokens import DAY
from moothall.errors import Unauthenticated
from moothall.sealed.identity import RoomIdentity
from moothall.team.device import Device, enrol
from moothall.team.directory import Directory as Client
from moothall.team.keys import Key
from moothall.team.membership import Membership
from moothall.v1.team_pb2 import DeviceLogin, Signed
from moothall_directory.handlers import devices
from moothall_directory.storage import device_store
from support.clock import ManualClock
from support.rooms import PATIENCE
from support.servers.directory import SECRET, after_chores, exchange, first_frame, outcomes, refusal


async def challenge(directory):
    return (await directory.call("devices.challenge"))["challenge"]


async def log_in(directory, certificate, key, asked=None):
    login = key.sign(DeviceLogin(challenge=asked or await challenge(directory)))
    return await Client(directory.url).call("devices.connect", certificate=certificate, login=login)


@pytest.mark.threat("T24")
async def test_an_outsider_gets_no_token_and_sees_no_room(directory, team, clock):
    mine, outsider = team[0].membership, Key()
    assert (await directory.call("listings.list"))["type"] == "unauthenticated"
    assert await directory.call("listings.list", directory.admin) == {"listings": [], "next": ""}
    assert (await directory.call("listings.list", await challenge(directory)))[
        "reason"
    ] == "bad_token"

    # Not even a member's own device can write itself a certificate.
    for signer in (outsider, mine.key):
        for named in (directory.team, signer.fingerprint, "\0"):
            forged = mine.certified
            forged.team, forged.device_key = named, signer.public
            assert await refusal(log_in(directory, signer.sign(forged), signer)) == "not_a_member"
    assert await refusal(log_in(directory, Signed(message=b"\xff"), outsider)) == "malformed_frame"

    async def with_challenge(asked, replica=directory):
        return await log_in(replica, mine.certificate, mine.key, asked)

    once, late = await challenge(directory), await challenge(directory)
    raced = await outcomes(*(with_challenge(once, x) for x in [directory, directory.other] * 2))
    assert raced == [*["bad_challenge"] * 3, "ok"]
    assert await refusal(with_challenge(directory.admin)) == "bad_challenge"
    clock.advance(devices.CHALLENGE_SECONDS)
    assert await refusal(with_challenge(late)) == "bad_challenge"


@pytest.mark.threat("T24")
@pytest.mark.threat("T42")
async def test_a_certificate_needs_its_key_and_ends_with_its_date_or_its_membership(
    directory, team, clock, tmp_path
):
    ada, ben = team
    his, ours = ben.membership, {"team": directory.team}
    assert await refusal(log_in(directory, his.certificate, Key())) == "bad_proof"
    as_hers = Client(directory.url).call
    taking = {**ours, "key": his.key.public}
    assert await refusal(as_hers("devices.enrol", directory.tokens["Ada"], **taking)) == "key_taken"

    await ada.call("teams.remove", **ours, name="ben")
    back = await directory.teammate("ben", tmp_path / "new")
    assert await refusal(ben.roster()) == "not_a_member"
    # Nor does it come alive when its key is enrolled under another name.
    await as_hers("devices.enrol", directory.tokens["Ada"], **taking)
    assert await refusal(ben.roster()) == "not_a_member"

    clock.advance(30 * DAY - 60)
    await ada.renew_if_due()
    token = await directory.device_token(back)
    clock.advance(60)
    assert (await directory.call("devices.renew", token))["reason"] == "token_expired"
    assert await refusal(back.roster()) == "certificate_expired"
    renewed = Device(Membership.load(tmp_path / "Ada"), clock)
    assert [len(x.devices) for x in (await renewed.roster()).members] == [1, 0]


@pytest.mark.threat("C3")
async def test_an_idle_stream_ends_with_its_login_on_every_replica(directory, team, clock):
    ada, ben = team
    change = {"secret": SECRET, "new_secret": SECRET}
    removal = {"team": directory.team, "device": ben.membership.key.fingerprint}

    async def is_closed():
        return await directory.metric("moothall_directory_listings") == 0

    for op, fields, why in [
        ("accounts.set_credentials", change, "token_revoked"),
        ("devices.remove", removal, "not_a_member"),
    ]:
        with pytest.raises(Unauthenticated) as ended:
            async with ben.stream("listings.publish") as pipe:
                await exchange(pipe, first_frame(ben, RoomIdentity()))
                assert not await is_closed()
                await directory.other.call(op, directory.tokens["ben"], **fields)
                await after_chores(clock, is_closed)
                await pipe.receive()
        assert ended.value.reason == why
    assert await ada.listings() == []


async def test_a_device_keeps_only_its_latest_logins(directory, team, clock, monkeypatch):
    monkeypatch.setattr(device_store, "MAX_LOGINS", 2)
    tokens = [await directory.device_token(team[0])]
    for _ in range(3):
        clock.advance(1)
        tokens.append(await directory.device_token(team[1]))
    ends = [await outcomes(directory.call("listings.list", token)) for token in tokens]
    assert ends == [["ok"], ["token_revoked"], ["ok"], ["ok"]]


async def test_a_wrong_clock_or_key_is_named(start_directory, tmp_path):
    directory, ahead = await start_directory(), ManualClock()
    ada, token = await directory.teammate("ada", tmp_path / "ada"), directory.tokens["ada"]
    ahead.advance(600)

    assert await refusal(Device(ada.membership, ahead).roster()) == "wrong_clock"
    joining = enrol(tmp_path / "b", directory.url, token, directory.team, clock=ahead)
    assert await refusal(joining) == "wrong_clock"
    enrolling = Client(directory.url).call(
        "devices.enrol", token, team=directory.team, key=bytes(49)
    )
    assert await refusal(enrolling) == "invalid"


async def test_a_flood_of_device_logins_stalls_no_other_call(
    start_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(devices, "MAX_WAITING_LOGINS", 8)
    directory, go_on = await start_directory(), threading.Event()
    ada = await directory.teammate("ada", tmp_path / "ada")
    await ada.roster()
    monkeypatch.setattr(devices, "verified", lambda *_: go_on.wait(PATIENCE) and None)
    attempts = (log_in(directory, ada.membership.certificate, Key()) for _ in range(9))
    flood = [asyncio.create_task(refusal(each)) for each in attempts]
    try:
        assert await next(asyncio.as_completed(flood)) == "busy"
        assert (await ada.roster()).members
        assert sum(each.done() for each in flood) == 1
    finally:
        go_on.set()
        await asyncio.gather(*flood)
