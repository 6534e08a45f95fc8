"""What a room tells its team, and what it makes of the others' listings."""

import subprocess

import pytest

from moothall.v1.team_pb2 import Listing
from moothall_hostd.api.handlers import watching
from moothall_hostd.api.watch import watch
from moothall_hostd.room.types import timestamp
from moothall_hostd.team.repository import repository_name
from support.models.scripted import call
from support.teams import clone, tick_until


def write(path, content="text"):
    return call("write", path=path, content=content)


def heard(rogue, clock, condition):
    async def look():
        return condition(rogue.listing)

    return tick_until(clock, look)


def paths(listing):
    return [change.path for change in listing.changes]


@pytest.mark.parametrize(
    ("name", "spellings"),
    {
        "example.com/acme/app": [
            "git@example.com:acme/app.git",
            "example.com:/acme/app",
            "ssh://git@example.com:2222/acme/app.git/",
            "ssh://git@ssh.example.com:443/acme/app.git",
            "https://Example.com/Acme/App",
            "https://ada:p@ss/w:rd@example.com:8443/acme/app.git?token=abc#x",
            "https://example.com/scm/acme/app.git",
        ],
        "dev.azure.com/acme/shop/app": [
            "git@ssh.dev.azure.com:v3/acme/shop/app",
            "https://acme@dev.azure.com/acme/shop/_git/app",
        ],
        "[::1]/app": ["ssh://[::1]:22/app.git", "git@[::1]:app"],
        "/srv/git/app": ["/srv/git/app.git", "file:///srv/git/app.git"],
        "": ["", "../app", "https://example.com"],
    }.items(),
)
def test_spellings_of_one_remote_are_one_repository(name, spellings):
    assert {repository_name(each) for each in spellings} == {name}


@pytest.mark.threat("T32")
@pytest.mark.threat("T44")
async def test_a_listing_holds_recent_paths_and_nothing_of_the_work(
    rogue, rogue_room, workspace, clock
):
    clone(workspace, "https://hana:hunter22@example.com/acme/app.git")
    (workspace / "only-read").write_text("a hushed file")
    work = [call("read", path="only-read"), write("src/a.py", "hushed content")]
    room = await rogue_room(
        mode="edits", model=[*work, call("bash", command="echo hushed"), "Hushed"]
    )
    guest = await room.admit("hushed guest")
    await room.host.prompt("a hushed prompt")
    await heard(rogue, clock, lambda listing: listing.status == "waiting")
    await room.host.answer()
    await heard(rogue, clock, lambda listing: listing.status == "idle")
    room.model.replies.append(call("bash", command="echo hushed"))
    await guest.start_thread("a hushed thread")
    await heard(rogue, clock, lambda listing: listing.status == "waiting")

    listing = rogue.listing
    assert (listing.repository, listing.branch) == ("example.com/acme/app", "main")
    assert (listing.workspace, paths(listing)) == ("app", ["src/a.py"])
    sent = b"".join(each.SerializeToString() for each in rogue.heard).lower()
    code = room.link.partition("#")[2]
    for secret in ("hushed", "hunter22", "only-read", code, str(workspace.parent).lower()):
        assert secret.encode() not in sent
    clock.advance(30 * 60)
    await heard(rogue, clock, lambda listing: not listing.changes)


@pytest.mark.threat("T44")
@pytest.mark.parametrize("secret", ["plum-orchard-41", "Plum-Orchard-41"])
async def test_a_secret_in_a_remote_or_a_branch_is_masked(
    rogue, rogue_room, workspace, monkeypatch, secret
):
    monkeypatch.setenv("DEPLOY_TOKEN", secret)
    clone(workspace, f"https://example.com/{secret}/App.git")
    subprocess.run(["git", "checkout", "-qb", f"try-{secret}"], cwd=workspace, check=True)
    await rogue_room()
    mask, listing = "[redacted:DEPLOY_TOKEN]", rogue.listing
    assert (listing.repository, listing.branch) == (f"example.com/{mask}/app", f"try-{mask}")


@pytest.mark.threat("T32")
async def test_a_private_room_sends_no_listing(rogue, open_room, home, clock):
    membership = rogue.device("hana", home).membership
    room = await open_room(membership=membership, private=True, model=["Done"])
    await room.host.run()
    listed = await open_room(membership=membership)
    await listed.host.next("listing.changed", listed=True)
    assert {each.listing.room for each in rogue.heard} == {listed.ready.room}


async def test_a_busy_rooms_listing_keeps_its_latest_paths_within_the_limit(team):
    names = [f"{'deep/' * 60}{number}" for number in range(30)]
    room = await team.room(mode="edits", model=[*map(write, names), "Done"])
    await room.host.run()

    async def whole():
        listing = await team.listing(room)
        return paths(listing)[:1] == names[-1:] and listing

    assert 20 < len((await team.tick_until(whole)).changes) < 30


async def test_a_listing_shows_who_is_there_and_goes_when_the_room_closes(team):
    room = await team.room("ada")
    await team.enter(room, "bo")

    async def present():
        return (await team.listing(room)).present

    assert await team.tick_until(present) == ["bo"]
    assert (await team.listing(room)).owner == "ada"
    await room.host.call("room.close")
    await room.task
    assert await team.listing(room) is None


@pytest.mark.threat("T33")
async def test_both_hosts_hear_of_an_overlap_and_the_card_says_so(team, clock):
    clone(team.workspace("hana"), "git@example.com:acme/shop.git")
    clone(team.workspace("ada"), "https://example.com/acme/shop")
    clone(team.workspace("bo"), "https://example.com/acme/other")
    rooms = [
        await team.room(name, mode="edits", model=[write("a.py"), "Done"])
        for name in ("hana", "bo")
    ]
    for room in rooms:
        await room.host.run()

        async def published(room=room):
            return (await team.listing(room)).changes

        await team.tick_until(published)
    hana, ada = rooms[0], await team.room("ada", model=[write("a.py"), write("b.py"), "Done"])
    guest = await ada.admit()

    await ada.host.prompt()
    assert (await ada.host.answer()).warnings == ["Hana's room changed this file just now."]
    assert not (await ada.host.answer()).warnings
    await ada.host.next("run.finished")
    assert (team.workspace("ada") / "a.py").exists()

    async def both_told():
        return all(room.host.seen("conflict.noticed") for room in (hana, ada))

    await team.tick_until(both_told)
    for room, other in ((hana, "ada"), (ada, "Hana")):
        (notice,) = room.host.seen("conflict.noticed")
        assert (notice.owner, notice.paths) == (other, ["a.py"])
    assert not rooms[1].host.seen("conflict.noticed")
    assert not guest.seen("conflict.noticed")


async def test_paths_count_from_the_repositorys_top_and_for_half_an_hour(
    rogue, rogue_room, workspace, clock
):
    clone(workspace.parent, "git@example.com:acme/shop")
    ages = {"app/old.py": 1801, "app/new.py": 600, "top.py": 0}
    changes = [Listing.Change(path=x, at=timestamp(clock.now() - age)) for x, age in ages.items()]
    rogue.neighbours = [
        Listing(room="a" * 26, owner="ada", repository="example.com/acme/shop", changes=changes)
    ]
    room = await rogue_room(model=[write("old.py"), write("top.py"), write("new.py"), "Done"])
    await room.host.prompt()
    warnings = [list((await room.host.answer()).warnings) for _ in ages]
    assert warnings == [[], [], ["ada's room changed this file 10 min ago."]]
    await heard(rogue, clock, lambda listing: paths(listing)[:1] == ["app/new.py"])


@pytest.mark.threat("T33")
async def test_a_path_outside_the_workspace_is_not_listed(rogue, rogue_room, tmp_path, clock):
    (tmp_path / "site").mkdir()
    room = await rogue_room(model=[write(str(tmp_path / "site/page")), write("in"), "Done"])
    await room.host.prompt()
    await room.host.answer()
    await room.host.answer()
    await heard(rogue, clock, lambda listing: "in" in paths(listing))
    assert (tmp_path / "site/page").exists()
    assert paths(rogue.listing) == ["in"]


async def test_a_host_who_is_still_reading_the_history_hears_that_the_room_is_listed(
    rogue, open_room, home, clock, monkeypatch
):
    rogue.answers["devices.challenge"] = {}

    async def slowly(*arguments):
        rogue.answers.clear()
        await tick_until(clock, renewed, step=20)
        async for events in watch(*arguments):
            yield events

    async def renewed():
        return len(rogue.heard) > 1

    monkeypatch.setattr(watching, "watch", slowly)
    room = await open_room(membership=rogue.device("hana", home).membership)
    await room.host.next("listing.changed", listed=True)
