import asyncio
import hashlib
import json
import sqlite3
import threading
from contextlib import closing

import httpx
import pytest

from moothall.checkpoint.tokens import DAY
from moothall_directory.handlers import accounts
from moothall_directory.storage import account_store
from support.rooms import PATIENCE
from support.servers.directory import SECRET, outcomes


async def holds(directory, token):
    """A call that is refused for its input has got past the token."""
    return (await directory.call("accounts.set_credentials", token))["type"] == "invalid"


@pytest.fixture
def hashes(monkeypatch):
    """The algorithm and rounds of each hash that is made."""
    made, real = [], hashlib.pbkdf2_hmac

    def counted(algorithm, secret, salt, rounds):
        made.append((algorithm, rounds))
        return real(algorithm, secret, salt, rounds)

    monkeypatch.setattr(hashlib, "pbkdf2_hmac", counted)
    return made


async def test_an_invite_works_once_and_for_a_week(directory, clock, hashes, monkeypatch):
    monkeypatch.setattr(account_store, "MAX_OPEN_INVITES", 2)
    used, late = await directory.invite(), await directory.invite()
    assert (await directory.call("accounts.invite", directory.admin))[
        "reason"
    ] == "too_many_invites"
    assert (await directory.register("hANA", used))["reason"] == "name_taken"
    assert (await directory.register("ada", f" {used}\n"))["role"] == "member"
    assert await directory.invite()
    clock.advance(7 * DAY)

    refused = [await directory.register("hana", x) for x in (used, directory.bootstrap, late, "x")]

    reasons = [each["reason"] for each in refused]
    assert reasons == ["invite_used", "invite_used", "invite_expired", "bad_invite"]
    assert len(hashes) == 1


async def test_of_those_who_race_for_an_invite_or_a_name_one_gets_it(directory):
    invite, replicas = await directory.invite(), [directory, directory.other] * 2
    for_it = [each.register(name, invite) for each, name in zip(replicas, "abcd", strict=True)]
    assert await outcomes(*for_it) == [*["invite_used"] * 3, "ok"]

    names = zip(replicas, ("eve", "Eve", "EVE", "evE"), strict=True)
    for_it = [each.register(name, await directory.invite()) for each, name in names]
    assert await outcomes(*for_it) == [*["name_taken"] * 3, "ok"]


@pytest.mark.threat("C8")
async def test_every_failed_login_reads_the_same_and_does_the_same_work(start_directory, hashes):
    directory = await start_directory()
    await directory.member("ada")
    await directory.call("accounts.set_disabled", directory.admin, name="ada", disabled=True)
    hashes.clear()

    unknown, disabled = await directory.connect("nobody"), await directory.connect("ada")
    wrong = await directory.connect("hana", "wrong horse")

    assert unknown == disabled == wrong
    assert wrong["type"] == "unauthenticated"
    assert hashes == [("sha384", 1000)] * 3


@pytest.mark.threat("C3")
async def test_tokens_that_were_ended_stay_ended_after_a_restart(directory):
    older, banned = await directory.member("ada"), await directory.member("ben")
    kept = (await directory.connect("ADA"))["token"]
    await directory.call(
        "accounts.set_credentials", kept, secret=SECRET, new_secret="caf\u00e9 au lait"
    )
    left = (await directory.connect("ada", "cafe\u0301 au lait"))["token"]
    await directory.call("accounts.disconnect", left)
    for disabled in (True, False):
        await directory.call(
            "accounts.set_disabled", directory.admin, name="Ben", disabled=disabled
        )

    await directory.stop()
    await directory.start()

    held = [await holds(directory, token) for token in (kept, older, left, banned)]
    assert held == [True, False, False, False]
    assert (await directory.connect("ada"))["reason"] == "bad_login"
    assert "token" in await directory.connect("ben")
    assert not (directory.folder / "bootstrap").exists()


async def test_a_token_alone_changes_no_secret_and_an_admin_cannot_shut_themselves_out(
    start_directory,
):
    directory = await start_directory()
    guess = {"secret": "a guess", "new_secret": "the thief's own"}
    changed = await directory.call("accounts.set_credentials", directory.admin, **guess)
    shut = await directory.call(
        "accounts.set_disabled", directory.admin, name="hana", disabled=True
    )
    assert (changed["type"], shut["type"]) == ("unauthenticated", "invalid")
    assert "token" in await directory.connect("hana")


async def test_a_flood_of_logins_is_turned_away_and_stalls_no_other_call(
    start_directory, monkeypatch
):
    monkeypatch.setattr(accounts, "LOGINS_PER_MINUTE", 1000)
    directory, go_on = await start_directory(), threading.Event()
    monkeypatch.setattr(hashlib, "pbkdf2_hmac", lambda *_: bytes(go_on.wait(PATIENCE)))
    flood = [asyncio.create_task(directory.connect("hana")) for _ in range(40)]
    try:
        assert (await next(asyncio.as_completed(flood)))["reason"] == "busy"
        assert await directory.invite()
        assert await directory.metric("moothall_directory_hash_queue") >= 8
    finally:
        go_on.set()
        await asyncio.gather(*flood)


async def test_an_address_gets_twenty_tries_a_minute(start_directory, clock):
    directory = await start_directory()
    clock.advance(60)
    reasons = [(await directory.connect("hana", "a guess"))["reason"] for _ in range(21)]
    assert reasons == ["bad_login"] * 20 + ["too_fast"]


@pytest.mark.threat("C11")
async def test_the_command_stores_a_million_rounds_and_refuses_a_later_database(moothall, home):
    program = await moothall("directory", "--http", "127.0.0.1:0")
    while "http" not in (said := json.loads(await program.process.stderr.readline())):
        pass
    invite = (home / "directory/bootstrap").read_text()
    fields = {"name": "hana", "secret": SECRET, "invite": invite}
    async with httpx.AsyncClient(timeout=60) as client:
        call = {"op": "accounts.register", "input": fields}
        reply = await client.post(f"http://{said['http']}/io", json=call)
    assert reply.json()["output"]["role"] == "admin"
    await program.stop()
    assert "accounts.register" in program.out
    assert SECRET not in program.out + program.err

    with closing(sqlite3.connect(home / "directory/directory.sqlite")) as db, db:
        salt, stored = db.execute("SELECT salt, hash FROM accounts").fetchone()
        db.execute("UPDATE alembic_version SET version_num = '999'")
    expected = hashlib.pbkdf2_hmac("sha384", SECRET.encode(), bytes.fromhex(salt), 10**6)
    assert stored == expected.hex()
    later = await moothall("directory", "--http", "127.0.0.1:0")
    assert (await later.exit_status(), "later Moothall" in later.err) == (1, True)
