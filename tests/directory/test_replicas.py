"""Replicas on PostgreSQL and Redis, while each of the three goes away."""

import json
from contextlib import closing

import httpx
import pytest

from moothall.errors import MoothallError
from moothall.sealed.identity import RoomIdentity
from moothall.team.directory import Directory as Client
from moothall_directory.storage import audit_log
from moothall_directory.storage.database import Database
from support.servers.directory import (
    SECRET,
    Directory,
    after_chores,
    exchange,
    first_frame,
    outcomes,
    publish,
    refusal,
)
from support.servers.postgres import PASSWORD

pytestmark = pytest.mark.needs("pg_ctlcluster", "redis-server")
replicated = pytest.mark.parametrize("where", ["postgres"], indirect=True)


@replicated
async def test_a_replica_that_stops_takes_no_listing_or_login_along(directory, team):
    ada, token = team[0], await directory.device_token(team[0])
    async with ada.stream("listings.publish") as pipe:
        await exchange(pipe, first_frame(ada, RoomIdentity()))
        await directory.stop()
        assert await refusal(pipe.receive()) == "draining"

    assert len((await directory.other.call("listings.list", token))["listings"]) == 1
    redis = directory.other.service.redis.client
    lifetimes = [await redis.ttl(key) for key in await redis.keys("moothall:listings:*")]
    assert lifetimes
    assert all(0 < each <= 60 for each in lifetimes)


@replicated
@pytest.mark.threat("T27")
async def test_without_redis_only_listings_fail_and_a_removal_still_holds(directory, team, clock):
    ada, ben = team
    await publish(ben, RoomIdentity())
    await publish(ada, RoomIdentity())
    await directory.other.service.redis.client.save()
    await directory.redis.stop()

    assert await outcomes(ada.listings(), publish(ada, RoomIdentity())) == ["redis_away"] * 2
    await ada.call("teams.remove", team=directory.team, name="ben")
    await directory.redis.start()

    await after_chores(clock, lambda: directory.metric("moothall_redis_up"))
    assert [each.owner for each in await ada.listings()] == ["Ada"]


@replicated
async def test_a_database_that_is_away_is_named_and_its_return_loses_no_record(
    directory, team, postgres, clock, monkeypatch
):
    monkeypatch.setattr(audit_log, "MAX_WAITING", 3)
    ada = team[0]
    await ada.roster()
    await directory.call("audit.list", directory.admin)
    postgres.stop()
    try:
        calls = [ada.roster(), ada.listings(), directory.connect("hana"), directory.connect("ben")]
        assert await outcomes(*calls) == ["database_away"] * 4
        assert await directory.metric("moothall_directory_database_up") == 0
    finally:
        postgres.start()

    assert len((await ada.roster()).members) == 2
    lost = await directory.metric("moothall_directory_audit_lost_total")
    records = (await directory.call("audit.list", directory.admin))["records"]
    assert lost >= 1
    assert lost + len(records) == len(directory.audit) - 1

    async def counted():
        return [
            await directory.metric(f"moothall_directory_{x}") for x in ("accounts", "teams")
        ] == [3, 1]

    await after_chores(clock, counted)


async def test_replicas_with_different_secrets_do_not_each_lock_some_teams(
    postgres, stack, tmp_path, clock
):
    shared = {"database": postgres.new_database(), "keys": tmp_path / "keys"}
    one, two = [await Directory(tmp_path / x, clock, **shared).start() for x in "ab"]
    stack.push_async_callback(one.stop)
    stack.push_async_callback(two.stop)
    await one.with_admin()

    assert "team" in await one.call("teams.create", one.admin, name="a")
    assert (await two.call("teams.create", one.admin, name="b"))[
        "reason"
    ] == "wrong_team_key_secret"


async def test_a_wrong_address_is_named_without_its_password(postgres, dead_port):
    good, place = postgres.new_database(), f"127.0.0.1:{dead_port}/moothall"
    for address, said in [
        (good.replace(PASSWORD, f"{PASSWORD}x"), "password authentication failed"),
        (good.replace("@/d", "@/no"), "does not exist"),
        (f"{good}&colour=red", "colour"),
        (f"postgres://me:{PASSWORD}@{place}", "refused"),
        (f"postgresql://me:p@{PASSWORD}@{place}", "%40"),
        (f"postgresql://me:{PASSWORD}", "must be an address"),
        (f"mysql://me:{PASSWORD}@{place}", "must be an address"),
        (PASSWORD, "must be an address"),
    ]:
        with (
            pytest.raises(MoothallError, match=said) as raised,
            closing(Database(address)) as database,
        ):
            await database.migrate()
        assert "--database" in raised.value.message
        assert PASSWORD not in raised.value.message


async def test_the_command_takes_its_secrets_from_files(moothall, postgres, tmp_path, home):
    given = {
        "DATABASE": postgres.new_database(),
        "BOOTSTRAP_SECRET": "b" * 16,
        "TEAM_KEY_SECRET": "t" * 32,
    }
    for name, value in given.items():
        (tmp_path / name).write_text(f"{value}\n")
    program = await moothall(
        *("directory", "--http", "127.0.0.1:0", "--public-url", "https://teams.example"),
        *("--public-grpc", "grpc.example:443"),
        env={f"MOOTHALL_{name}_FILE": str(tmp_path / name) for name in given},
    )
    while "http" not in (said := json.loads(await program.process.stderr.readline())):
        pass
    url = f"http://{said['http']}"

    made = await Client(url).call("accounts.register", name="hana", secret=SECRET, invite="b" * 16)
    assert made.role == "admin"
    async with httpx.AsyncClient(headers={"host": "teams.example"}) as browser:
        described = await browser.post(f"{url}/io", json={"op": "directory.describe"})
        assert described.json()["output"]["grpc_host"] == "grpc.example"
        assert "moothall team join" in (await browser.get(f"{url}/t/{'a' * 26}")).text
    await program.stop()
    assert list((home / "directory").iterdir()) == []
    assert [x for x in (PASSWORD, "b" * 16) if x in program.out + program.err] == []
