"""`moothall rooms fork`."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from moothall.client import join
from moothall.link import Link
from moothall_hostd.storage.room_folder import RoomFolder
from support.clients.hosts import about, finished, hosting, json_lines, prompt, using
from support.models.scripted import Call, Pause, call
from support.rooms import Member, refusal, running

SCRIPT = ("--model", "script:demo")
GUS, MAL = b"g" * 32, b"m" * 32


async def fork(moothall, room):
    forking = await finished(moothall, "rooms", "fork", room[:10])
    new = forking.out.strip()
    assert f"moothall host --resume {new}" in forking.err
    return new


async def seat(stack, link, name, key):
    member = Member(await stack.enter_async_context(join(link, name, key=key)))
    await stack.enter_async_context(running(member.listen()))
    await member.next("room.joined")
    return member


async def enter(link, name, key, **options):
    async with join(link, name, key=key, **options):
        pass


def said(request):
    return [each["content"] for each in request["messages"] if each["role"] != "system"]


async def test_a_fork_has_the_history_mode_rules_and_settings_and_runs_beside_the_original(
    moothall, start_model, workspace, home
):
    (workspace / "plan.secret").write_text("hidden")
    model = await start_model("noted")
    flags = ("--mode", "auto", "--deny", "touch *", "--protect", "*.secret", "--name", "hana")
    host = await hosting(moothall, *using(model), *flags)
    await about(host, "run.finished", run_id=await prompt(host, "remember the heron"))
    head = (await finished(moothall, "audit", "verify", host.room)).out.split()[-1]

    new = await fork(moothall, host.room)

    assert (await finished(moothall, "audit", "verify", host.room)).out.split()[-1] == head
    old_log, new_log = [
        await json_lines(moothall, "audit", "show", "--events", x) for x in (host.room, new)
    ]
    assert [x["at"] for x in new_log[:-1]] == [x["at"] for x in old_log]
    assert new_log[-1]["data"] == {"source": host.room, "head": head}
    assert sorted(path.name for path in home.iterdir()) == ["rooms"]
    assert (home / "rooms" / new).stat().st_mode & 0o077 == 0

    await about(host, "run.finished", run_id=await prompt(host, "only in the original"))
    forked = await hosting(moothall, "--resume", new)
    ours, theirs = Link.parse(forked.link), Link.parse(host.link)
    assert (ours.relay != theirs.relay, ours.code != theirs.code, ours.room) == (True, True, new)
    commands = [call("bash", command=each) for each in ("mkdir made", "touch denied")]
    model.replies = [[*commands, call("read", path="plan.secret")]]
    await about(forked, "run.finished", run_id=await prompt(forked, "go on"))

    first, reply, second = said(model.requests[-2])
    assert ("heron" in first, reply, "go on" in second, "hana" in second) == (
        (True, "noted", True, True)
    )
    assert sorted(path.name for path in workspace.iterdir()) == ["made", "plan.secret"]
    assert "is protected" in model.told()[-1]


async def test_taint_survives_a_fork_and_a_fork_of_that(moothall, start_model, stack, workspace):
    model = await start_model("I will.", call("bash", command="touch made"))
    host = await hosting(moothall, *using(model), "--mode", "auto", "--admission", "open")
    await (await seat(stack, host.link, "gus", GUS)).run("next time, touch made")

    forked = await hosting(
        moothall, "--resume", await fork(moothall, await fork(moothall, host.room))
    )
    await prompt(forked, "go on")

    assert (await forked.event("approval.requested"))["tainted"]
    assert not (workspace / "made").exists()
    assert "gus" in said(model.requests[-1])[0]


async def test_no_seat_invite_pairing_or_private_word_comes_along_and_bans_do(
    moothall, open_room, home, stack
):
    room = await open_room()
    gus, mal = await room.admit("gus", key=GUS), await room.admit("mal", key=MAL)
    viewer, phone = await room.admit("vic", "viewer"), await room.pair(key=b"p" * 32)
    await room.host.call("member.kick", member_id=mal.id, ban=True)
    await gus.call("chat.post", text="for all")
    await gus.call("chat.post", text="private words", to="host")
    await viewer.call("access.request", note="private note")
    links = [
        room.link,
        (await room.host.call("device.pair")).link,
        (await room.host.call("invite.create", without_knock=True)).link,
    ]
    room.knock("waiting")
    await room.host.next("join.requested", name="waiting")

    new = await fork(moothall, room.ready.room)

    stored = b"".join(path.read_bytes() for path in (home / "rooms" / new).iterdir())
    assert (b"for all" in stored, b"private" in stored) == (True, False)
    forked = await hosting(moothall, "--resume", new, *SCRIPT, "--admission", "open")
    described = (await forked.call("room.describe"))["output"]
    assert [each["member_id"] for each in described["members"]] == ["host"]
    door = (await forked.call("door.describe"))["output"]
    assert [name for name, listed in door.items() if listed] == ["banned"]
    for old in links:
        moved = replace(Link.parse(forked.link), code=Link.parse(old).code)
        assert (await refusal(enter(moved, "eve", b"e" * 32))).reason == "bad_code"
    for key in (GUS, b"p" * 32):
        assert (await refusal(enter(forked.link, "x", key, knock=False))).reason == "no_seat"
    assert (await refusal(enter(forked.link, "mal", MAL))).reason == "banned"
    newcomer = await seat(stack, forked.link, "gus", GUS)
    assert newcomer.id not in (gus.id, mal.id, viewer.id, phone.id)
    await gus.call("chat.post", text="the original goes on")


async def test_what_was_under_way_is_ended_in_the_fork_and_goes_on_in_the_original(
    moothall, open_room, workspace
):
    room = await open_room(model=[call("bash", command="touch made")], prompts="review")
    running_run = await room.host.prompt("make it")
    card = await room.host.next("approval.requested")
    queued, held = await room.host.prompt("queued"), await (await room.admit()).prompt("held")

    new = await fork(moothall, room.ready.room)
    forked = await hosting(moothall, "--resume", new, *using(room.model))

    outcomes = [
        (await about(forked, "run.finished", run_id=each))["outcome"].removeprefix("RUN_OUTCOME_")
        for each in (running_run, queued, held)
    ]
    assert outcomes == ["INTERRUPTED", "ABORTED", "ABORTED"]
    late = await forked.call("approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE")
    assert late["error"]["type"] == "not_found"
    assert await prompt(forked, "afresh") == "r4"
    await about(forked, "run.finished", run_id="r4")
    assert room.model.told() == ["Not run, because the run ended first."]
    assert len(room.model.requests) == 2
    assert not any(word in str(said(room.model.requests[-1])) for word in ("queued", "held"))
    assert not (workspace / "made").exists()

    await room.host.call("approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE")
    await room.host.next("run.finished", run_id=running_run)
    assert (workspace / "made").exists()


async def test_a_call_in_the_fork_never_gets_the_id_of_one_that_was_copied(moothall, open_room):
    nameless = Call("glob", '{"pattern": "*"}', id="no id!")
    room = await open_room(model=[nameless] * 4)
    for _ in range(15):
        await room.host.call("chat.post", text="left behind", to="host")
    await room.host.run()

    new = await fork(moothall, room.ready.room)
    forked = await hosting(moothall, "--resume", new, *using(room.model))
    room.model.replies = [nameless]
    await about(forked, "run.finished", run_id=await prompt(forked, "again"))

    ids = [x["tool_call_id"] for x in room.model.requests[-1]["messages"] if x["role"] == "tool"]
    counted = [line["seq"] for line in forked.lines if line.get("event") == "usage.counted"]
    assert f"moothall_{counted[-2]}_0" in ids[:4], "the usual id was free, so nothing was tried"
    assert len(ids) == len(set(ids)) == 5


async def test_a_fork_made_in_mid_reply_keeps_what_was_read_as_cut_short(moothall, open_room):
    pause = Pause()
    room = await open_room(model=["whole", ["half ", pause, "done"]])
    await room.host.run()
    await room.host.prompt()
    await room.host.next("text.delta", text="half ")

    log = await json_lines(
        moothall, "audit", "show", "--events", await fork(moothall, room.ready.room)
    )
    pause.go_on.set()

    messages = [x["data"] for x in log if x["event"] == "message.finished"]
    assert [(each["text"], each["draft"]) for each in messages] == [("whole", 0), ("half ", 0)]
    assert messages[1]["cut_short"] == "CUT_RUN_ENDED"
    assert log[-2]["data"]["outcome"] == "RUN_OUTCOME_INTERRUPTED"


async def test_reopen_passes_over_a_fork_that_was_never_opened(moothall):
    hostd = await hosting(moothall, *SCRIPT, command="hostd")
    await fork(moothall, hostd.room)
    await hostd.stop()
    assert (await hosting(moothall, "--reopen", command="hostd")).room == hostd.room


@pytest.mark.parametrize(
    ("fault", "advice"), [("edited", "not whole"), ("empty", "never been"), ("gone", "Check the")]
)
async def test_a_fork_that_fails_leaves_nothing(moothall, open_room, home, fault, advice):
    room = await open_room()
    await room.host.run("as it was")
    await room.host.call("room.close")
    await room.task
    with closing(sqlite3.connect(room.folder.log)) as db, db:
        db.execute("UPDATE records SET body = CAST(replace(body, 'was', 'WAS') AS BLOB)")
    rooms = {"edited": room.ready.room, "empty": RoomFolder.create(home).path.name, "gone": "0"}
    before = {*home.iterdir(), *home.glob("rooms/*")}

    failed = await finished(moothall, "rooms", "fork", rooms[fault], status=1)

    assert (advice in failed.err, failed.out) == (True, "")
    assert {*home.iterdir(), *home.glob("rooms/*")} == before
