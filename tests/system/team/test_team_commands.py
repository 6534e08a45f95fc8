"""`moothall team` and `moothall account`. One story takes processes, and the rest run in ours."""

import json
from urllib.parse import urlsplit

import pytest

from moothall.checkpoint.tokens import DAY
from moothall.errors import MoothallError
from moothall.team.link import TeamLink
from moothall.team.membership import Membership
from moothall_terminal.cli import accounts, teams
from moothall_terminal.cli.accounts import AccountFlags
from support.clients.hosts import finished, json_lines
from support.servers.directory import SECRET


@pytest.fixture
def at(monkeypatch, tmp_path):
    """Sit down at someone's machine."""

    def sit(machine, password=SECRET):
        monkeypatch.setenv("MOOTHALL_HOME", str(tmp_path / f"{machine}-home"))
        monkeypatch.setenv("MOOTHALL_PASSWORD", password)
        return tmp_path / f"{machine}-home"

    return sit


@pytest.fixture
def printed(capsys):
    async def run(command):
        capsys.readouterr()
        await command
        return capsys.readouterr().out

    return run


async def refusal(command):
    with pytest.raises(MoothallError) as raised:
        await command
    assert "\n" not in raised.value.message
    return raised.value.message


async def invitation(team):
    return str(TeamLink(team.directory.url, team.id, await team.directory.team_invite()))


async def roster(team):
    return {each.name: list(each.devices) for each in (await team.owner.roster()).members}


async def test_a_team_forms_by_prompt_and_by_pipe(start_directory, on_terminal, moothall, tmp_path):
    directory = await start_directory()
    where = ("--directory", directory.url, "--invite", await directory.invite())
    ada = await on_terminal("team", "create", "core", *where)
    for question, answer in (
        ("name", "ada"),
        ("Password", "crème brûlée"),
        ("again", "crème brûlée"),
    ):
        await ada.expect(question)
        ada.type(f"{answer}\r")
    await ada.expect("Created the team core as ada")
    assert (await ada.program.exit_status(), "brûlée" in ada.text, ada.echoes()) == (0, False, True)
    link = (await finished(moothall, "team", "invite")).out.strip()

    elsewhere = {"MOOTHALL_HOME": str(tmp_path / "gus")}
    for piped, status in (("# notes\nsome password", 1), ("\ufeffsome password\r\n", 0)):
        gus = await moothall("team", "join", f"<{link}>", "--name", "gus", env=elsewhere)
        await gus.type(piped)
        assert await gus.quit() == status, gus.err
    assert b"some password" not in (tmp_path / "gus/team.json").read_bytes()
    assert "token" in await directory.connect("gus", "some password")

    changing = await moothall("account", "password")
    await changing.type("cre\u0300me bru\u0302le\u0301e\nnew password\nnew password")
    assert await changing.quit() == 0, changing.err
    assert "token" in await directory.connect("ada", "new password")
    (seen,) = await json_lines(moothall, "team", "members", "--json")
    assert [(x["name"], x["owner"]) for x in seen["members"]] == [("ada", True), ("gus", False)]


async def test_passwords_that_differ_make_no_account(team, on_terminal):
    gus = await on_terminal("team", "join", await invitation(team), "--name", "gus")
    for question, answer in (("Password", "one password"), ("again", "one passwrod")):
        await gus.expect(question)
        gus.type(f"{answer}\r")
    await gus.expect("The two passwords differ")
    assert list(await roster(team)) == ["Hana"]


async def test_a_refused_join_keeps_the_invite(team, at, clock, dead_port):
    link, home = await invitation(team), at("gus", "another password")
    assert "HANA is taken" in await refusal(teams.join(link, name="HANA", json=False))
    assert "cannot be an account's name" in await refusal(teams.join(link, name="g us", json=False))
    bare = link.partition("#")[0]
    assert "password is wrong" in await refusal(teams.join(bare, name="hana", json=False))
    dead = link.replace(f":{urlsplit(link).port}/", f":{dead_port}/")
    assert "does not answer" in await refusal(teams.join(dead, name="gus", json=False))
    clock.advance(600)
    assert "clocks" in await refusal(teams.join(link, name="gus", json=False))
    clock.advance(-600)
    for password, complaint in (("short", "needs 8"), ("x" * 257, "at most"), ("a\x1b[D", "keys")):
        at("gus", password)
        assert complaint in await refusal(teams.join(link, name="gus", json=False))
    assert not Membership.find(home)

    at("gus")
    await teams.join(link, name="gus", json=False)
    assert (await roster(team))["gus"] == [Membership.load(home).key.fingerprint]
    at("eve")
    assert "has been used" in await refusal(teams.join(link, name="eve", json=False))


async def test_a_second_device_and_a_lost_one(team, at, printed):
    await team.room()
    laptop = at("laptop")
    await teams.join(await invitation(team), name="ada", json=False)
    first = Membership.load(laptop).key.fingerprint
    assert "Nothing was changed" in await printed(teams.join(None, json=False))
    link = (await printed(teams.members(json=False))).split()[-1]
    other = str(TeamLink(team.directory.url, "a" * 26))
    assert "one at a time" in await refusal(teams.join(other, name="ada", json=False))
    assert "one at a time" in await refusal(teams.create("x", directory=link, name="ada"))

    desk = at("desk")
    await teams.join(link, name="ADA", json=False)
    second, table = Membership.load(desk).key.fingerprint, await printed(teams.members(json=False))
    assert (f"{second} (this one)" in table, f"{first}\n" in table) == (True, True)
    assert "Hana owner 1 open" in " ".join(table.split())
    await teams.remove(None, device=first.upper())
    assert (await roster(team))["ada"] == [second]
    at("laptop")
    assert "not in the team" in await refusal(teams.members(json=False))
    calls = [json.loads(each) for each in team.directory.audit]
    assert sum((x["op"], x["outcome"]) == ("accounts.disconnect", "ok") for x in calls) == 2


async def test_removing_and_leaving(team, at, printed):
    for name in ("ada", "gus", "ola"):
        await team.device(name)
    at("ada")
    assert "Only the team's owner" in await refusal(teams.remove("gus"))
    hana = at("hana")
    assert "team leave" in await refusal(teams.remove("HANA"))
    assert "not both" in await refusal(teams.remove(None))
    await teams.remove("@GUS")
    assert "--to NAME" in await refusal(teams.leave(local=False))
    assert "named gus" in await refusal(teams.leave(to="gus", local=False))
    await teams.leave(to="ada", local=False)
    gus = at("gus")
    assert "already" in await printed(teams.leave(local=False))
    assert (Membership.find(hana), Membership.find(gus)) == (None, None)
    at("ada")
    left = json.loads(await printed(teams.members(json=True)))["members"]
    assert [(x["name"], x["owner"]) for x in left] == [("ada", True), ("ola", False)]

    await team.directory.stop()
    ola = at("ola")
    assert "--local" in await refusal(teams.leave(local=False))
    await teams.leave(local=True)
    assert not Membership.find(ola)


async def test_old_certificates_and_invites(team, at, clock):
    clock.advance(-31 * DAY)
    old, stale = (await team.device("ada")).membership, await invitation(team)
    await team.device("ola")
    clock.advance(16 * DAY)
    team.directory.tokens["hana"] = (await team.directory.connect("hana"))["token"]
    due = (await team.device("gus")).membership
    clock.advance(15 * DAY)

    at("gus")
    await teams.members(json=True)
    assert Membership.load(due.home).certified.expires_at.seconds == clock.now() + 30 * DAY
    at("ada")
    assert "`moothall team join`" in await refusal(teams.members(json=True))
    await teams.join(None, json=False)
    at("ola")
    await teams.leave(local=False)
    members = await roster(team)
    assert members["ada"] == [Membership.load(old.home).key.fingerprint] != [old.key.fingerprint]
    assert "ola" not in members
    at("eve")
    assert "expired" in await refusal(teams.join(stale, name="eve", json=False))


@pytest.mark.parametrize(("host", "warns"), [("127.0.0.1", False), ("127.1", True)])
async def test_plain_http_is_warned_of_off_loopback(team, at, capsys, host, warns):
    """The second spelling leads to loopback too, but the client cannot tell."""
    at("ada")
    await teams.join((await invitation(team)).replace("127.0.0.1", host), name="ada", json=False)
    assert ("plain HTTP" in capsys.readouterr().err) == warns


async def test_a_damaged_file_is_named_and_kept(team, at):
    path = at("hana") / "team.json"
    saved = json.loads(path.read_text())
    changes = [{key: value} for key in saved for value in (None, [])]
    for key in ("team_key", "device_key", "certificate"):
        changes.append({key: saved[key][:-1] + ("1" if saved[key][-1] == "0" else "0")})
    for text in ("", "[]", "{", *(json.dumps(saved | change) for change in changes)):
        path.write_text(text)
        assert f"{path} is damaged" in await refusal(teams.leave(local=False))
        assert path.read_text() == text
    path.write_text(json.dumps({"version": 2}))
    assert "later Moothall" in await refusal(teams.members(json=False))


async def test_an_admin_needs_no_curl(team, at, printed):
    await team.device("ada")
    own = AccountFlags()
    at("ada")
    assert "Only the directory's admin" in await refusal(
        accounts.invite_account(flags=own, json=False)
    )
    at("hana")
    code = (await printed(accounts.invite_account(flags=own, json=False))).strip()
    assert "token" in await team.directory.register("ola", code)
    await accounts.disable("ada", flags=own)
    assert "token" not in await team.directory.connect("ada")

    at("nowhere")
    assert "--directory" in await refusal(accounts.invite_account(flags=own, json=False))
    given = AccountFlags(directory=team.directory.url, name="hana")
    await accounts.enable("ada", flags=given)
    assert "token" in await team.directory.connect("ada")
    assert "accounts.set_disabled  ok" in await printed(
        accounts.audit(flags=given, last=50, json=False)
    )
    lines = (await printed(accounts.audit(flags=given, last=2, json=True))).splitlines()
    latest, earlier = (int(json.loads(line)["number"]) for line in lines)
    assert latest > earlier


async def test_doctor_checks_the_membership(team, at, moothall):
    async def found(status):
        lines = await json_lines(moothall, "doctor", "--json", status=status)
        return [(x["status"], x["message"]) for x in lines if x["check"] == "team"]

    await team.device("ada")
    home = at("ada")
    ((status, message),) = await found(0)
    assert (status, message.startswith("ada in acme")) == ("ok", True)
    await team.remove("ada")
    (home / "team.json").chmod(0o644)
    (exposed, mend), (removed, why) = await found(1)
    assert (exposed, removed) == ("fail", "warn")
    assert ("chmod 600" in mend, "not in the team" in why) == (True, True)
