"""What is in the database, on SQLite and on PostgreSQL."""

import asyncio
import base64
import hashlib
import json
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import delete, select, text, update
from sqlalchemy.exc import DBAPIError

from moothall.checkpoint.tokens import Tokens
from moothall.errors import MoothallError
from moothall.state.keyfile import ensure_keys, read_keys, write_keys
from moothall.team import directory as directory_client
from moothall_directory.storage import audit_log, tables, team_store
from moothall_directory.storage.database import Database
from moothall_directory.storage.team_keys import TeamKeys
from support.servers.directory import SECRET, Directory, refusal


def everything(db):
    return [x for table in tables.metadata.sorted_tables for x in db.execute(select(table))]


async def test_replicas_that_start_together_make_the_schema_that_the_code_uses(where):
    with ExitStack() as stack:
        databases = [stack.enter_context(closing(Database(where))) for _ in range(3)]
        await asyncio.gather(*(each.migrate() for each in databases))
        differences = await databases[0].read(
            lambda db: compare_metadata(MigrationContext.configure(db), tables.metadata)
        )
    assert differences == []


async def test_a_database_of_the_first_revision_opens_whole(
    where, database, stack, tmp_path, clock
):
    tokens = Tokens("directory", clock, ensure_keys(tmp_path / "directory/keys"))
    token, later = tokens.issue("hana", "admin"), clock.now() + 60
    hashed = hashlib.pbkdf2_hmac("sha384", SECRET.encode(), b"\xab", 10).hex()
    invite = hashlib.sha256(b"an old invite").hexdigest()
    await database.migrate("1")
    for row in (
        f"accounts VALUES ('hana', 'Hana', 'admin', 'ab', 10, '{hashed}', false, 'bootstrap')",
        f"accounts VALUES ('eve', 'Eve', 'member', 'ab', 10, '{hashed}', true, 'used')",
        f"invites VALUES ('{invite}', 'hana', {later})",
        f"logins VALUES ('{tokens.open(token).token_id}', 'hana', 'ab', {later})",
    ):
        await database.write(lambda db, row=row: db.execute(text(f"INSERT INTO {row}")))

    address = where if isinstance(where, str) else ""
    directory = await Directory(tmp_path / "directory", clock, database=address).start()
    stack.push_async_callback(directory.stop)

    assert "team" in await directory.call("teams.create", token, name="acme")
    assert (await directory.connect("hana"))["role"] == "admin"
    assert (await directory.connect("eve"))["reason"] == "bad_login"
    assert (await directory.register("ada", "an old invite"))["role"] == "member"
    assert not (directory.folder / "bootstrap").exists()


@pytest.mark.threat("C11")
async def test_no_secret_or_private_key_is_stored_bare_or_sent(
    directory, database, tmp_path, monkeypatch
):
    sent, real = bytearray(), directory_client.post

    async def overheard(server, op, given, token=""):
        response = await real(server, op, given, token)
        sent.extend(json.dumps(given).encode() + response.SerializeToString())
        return response

    monkeypatch.setattr(directory_client, "post", overheard)
    ada, invite = await directory.teammate("ada", tmp_path / "ada"), await directory.team_invite()
    await ada.roster()
    await ada.call("devices.renew")

    files = [tmp_path / "secret", directory.folder / "team-key-secret"]
    secret = next(filter(Path.exists, reversed(files))).read_text().strip()
    team = await database.read(team_store.any_team)
    values = [value for row in await database.read(everything) for value in row]
    stored = b"".join(x if isinstance(x, bytes) else str(x).encode() for x in values)
    for private in (TeamKeys(secret).unlock(team).secret, ada.membership.key.secret):
        for spelling in (private, private.hex().encode(), base64.b64encode(private)):
            assert spelling not in stored + sent
    assert [x for x in (SECRET, secret, invite) if x.encode() in stored] == []
    # Hana and Ada chose the same secret.
    assert len(await database.read(lambda db: set(db.scalars(select(tables.accounts.c.hash))))) == 2

    # Whoever can write to the database cannot have one team's key sign for another.
    other = (await directory.call("teams.create", directory.admin, name="b"))["team"]["team"]
    await database.write(
        lambda db: db.execute(update(tables.teams).values(locked_key=team.locked_key))
    )
    moved = await directory.call("teams.roster", directory.admin, team=other)
    assert moved["reason"] == "wrong_team_key_secret"


async def test_team_keys_outlive_token_keys_and_need_their_own_secret(start_directory, tmp_path):
    directory = await start_directory()
    ada, file = (
        await directory.teammate("ada", tmp_path / "ada"),
        directory.folder / "team-key-secret",
    )
    secret, keyring = file.read_text(), read_keys(directory.folder / "keys")
    assert file.stat().st_mode & 0o077 == 0
    await ada.roster()
    await directory.stop()
    keyring.rotate(keep=0)
    write_keys(directory.folder / "keys", keyring)

    file.unlink()
    with pytest.raises(MoothallError, match="restore it from a backup"):
        await directory.start()
    assert not file.exists()
    for wrong, said in [("short", "32 characters"), ("x" * 32, "does not open")]:
        file.write_text(wrong)
        with pytest.raises(MoothallError, match=said):
            await directory.start()

    file.write_text(secret)
    await directory.start()
    assert (await ada.roster()).members[0].name == "ada"


@pytest.mark.threat("C17")
async def test_an_admin_pages_through_a_trail_that_nobody_can_change(
    directory, team, database, monkeypatch
):
    monkeypatch.setattr(audit_log, "PAGE", 4)
    await refusal(directory.other.serving(team[1]).call("teams.invite", team=directory.team))
    await directory.other.stop()
    await directory.other.start()
    written = len(
        directory.audit if directory.other is directory else directory.audit + directory.other.audit
    )

    pages = [await directory.call("audit.list", directory.admin)]
    while (before := pages[-1]["next"]) != "0":
        pages.append(await directory.call("audit.list", directory.admin, before=before))
    records = [each for page in pages for each in page["records"]]

    assert len({each["number"] for each in records}) == len(records) == written
    assert {"op": "teams.invite", "account": "ben", "reason": "not_the_owner"}.items() < records[
        0
    ].items()
    assert records[0]["device"] == team[1].membership.key.fingerprint
    assert (records[-1]["op"], records[-1]["outcome"]) == ("accounts.register", "ok")
    assert directory.team not in json.dumps(records)
    far = await directory.call("audit.list", directory.admin, before=str(2**63 - 1))
    assert len(far["records"]) == 4
    for change in (update(tables.audit).values(record="{}"), delete(tables.audit)):
        with pytest.raises(DBAPIError, match="append-only"):
            await database.write(lambda db, change=change: db.execute(change))
