import asyncio
import hashlib
import json
import sqlite3
import threading
from contextlib import closing

import httpx
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from harness.directory import SECRET
from harness.rooms import PATIENCE
from moothall.checkpoint.tokens import DAY
from moothall_directory import accounts
from moothall_directory.database import Database
from moothall_directory.tables import metadata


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


async def test_an_invite_works_once_and_for_a_week(start_directory, clock, hashes):
    directory = await start_directory()
    used, late = await directory.invite(), await directory.invite()
    assert (await directory.register("hANA", used))["reason"] == "name_taken"
    assert (await directory.register("ada", f" {used}\n"))["role"] == "member"
    clock.advance(7 * DAY)

    refused = [await directory.register("hana", x) for x in (used, directory.bootstrap, late, "x")]

    reasons = [each["reason"] for each in refused]
    assert reasons == ["invite_used", "invite_used", "invite_expired", "bad_invite"]
    assert len(hashes) == 2


async def test_of_those_who_race_for_an_invite_one_gets_it(start_directory):
    directory = await start_directory()
    invite = await directory.invite()
    replies = await asyncio.gather(*(directory.register(name, invite) for name in "abcde"))
    assert sorted(x.get("reason", "in") for x in replies) == ["in", *["invite_used"] * 4]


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
async def test_tokens_that_were_ended_stay_ended_after_a_restart(start_directory):
    directory = await start_directory()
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
    finally:
        go_on.set()
        await asyncio.gather(*flood)


async def test_an_address_gets_twenty_tries_a_minute(start_directory, clock):
    directory = await start_directory()
    clock.advance(60)
    reasons = [(await directory.connect("hana", "a guess"))["reason"] for _ in range(21)]
    assert reasons == ["bad_login"] * 20 + ["too_fast"]


async def test_the_migrations_give_the_schema_that_the_code_uses(tmp_path):
    with closing(Database(tmp_path / "d.sqlite")) as database:
        await database.migrate()
        differences = await database.read(
            lambda db: compare_metadata(MigrationContext.configure(db), metadata)
        )
    assert differences == []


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
