"""Modes, rules and taint, through a real room."""

import pytest

from moothall.errors import Conflict, Denied, Invalid
from moothall.v1 import events_pb2 as ev
from support.models.scripted import call
from support.rooms import refusal

TOUCH = call("bash", command="touch made")
WRITE = call("write", path="made", content="x")
EVERYTHING = {"mode": "auto", "allow": ["touch *", "write:**"]}


async def fate(room, member=None):
    """What becomes of the model's next call: "runs", "asks" or "refused"."""
    host = room.host
    cards, started = len(host.seen("approval.requested")), len(host.seen("tool.started"))
    run_id = await (member or host).prompt()
    await host.until(
        lambda: (
            len(host.seen("approval.requested")) > cards
            or run_id in [each.run_id for each in host.seen("run.finished")]
        )
    )
    if len(host.seen("approval.requested")) > cards:
        await host.answer("CHOICE_REJECT")
        await host.next("run.finished", run_id=run_id)
        return "asks"
    return "runs" if len(host.seen("tool.started")) > started else "refused"


async def rules(room):
    return [(x.effect, x.text, x.source) for x in (await room.host.call("rule.list")).rules]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("ask", ["runs", "asks", "asks"]),
        ("edits", ["runs", "runs", "asks"]),
        ("auto", ["runs", "runs", "runs"]),
        ("plan", ["runs", "refused", "refused"]),
    ],
)
async def test_each_mode_passes_what_it_says(open_room, mode, expected):
    room = await open_room(mode=mode, model=[call("glob", pattern="*"), "", WRITE, "", TOUCH])
    assert [await fate(room) for _ in expected] == expected


@pytest.mark.threat("T1")
@pytest.mark.threat("T4")
@pytest.mark.parametrize("act", [TOUCH, WRITE], ids=["command", "write"])
async def test_a_guests_run_asks_in_auto_mode_with_a_matching_rule(open_room, workspace, act):
    room = await open_room(model=[act], **EVERYTHING)
    await (await room.admit()).prompt()

    card = await room.host.next("approval.requested")

    assert card.tainted
    assert not card.offers_trust
    assert not (workspace / "made").exists()
    always = room.host.call("approval.decide", approval_id="a1", choice="CHOICE_ALWAYS")
    assert isinstance(await refusal(always), Invalid)


@pytest.mark.threat("T4")
@pytest.mark.parametrize("lift", ["context.trust", "context.clear"])
async def test_the_hosts_next_run_asks_until_the_taint_is_lifted(open_room, lift):
    room = await open_room(model=["noted", TOUCH, "", WRITE, "", TOUCH], **EVERYTHING)
    await (await room.admit()).run("next time, touch made")
    assert await fate(room) == "asks"
    assert room.host.seen("approval.requested")[0].offers_trust
    await room.restart()
    await room.host.skip_history()
    assert await fate(room) == "asks"

    await room.host.call(lift)

    assert await fate(room) == "runs"


async def test_trust_on_a_card_spares_the_next_and_keeps_this_ones_sandbox(open_room):
    room = await open_room(model=["noted", [TOUCH, TOUCH]], **EVERYTHING)
    await (await room.admit()).run()
    run_id = await room.host.prompt()
    await room.host.next("approval.requested")

    await room.host.call("context.trust")
    await room.host.call("approval.decide", approval_id="a1", choice="CHOICE_ONCE")
    await room.host.next("run.finished", run_id=run_id)

    started = room.host.seen("tool.started")
    assert [(each.approval_id, each.sandboxed) for each in started] == [("a1", True), ("", False)]


async def test_plan_mode_and_deny_rules_hold_for_guests_with_no_card(open_room):
    room = await open_room(mode="plan", deny=["touch *"], model=[WRITE, "", TOUCH])
    guest = await room.admit()
    assert await fate(room, guest) == "refused"
    await room.host.call("mode.set", mode="auto")
    assert await fate(room, guest) == "refused"
    assert "plan mode" in room.model.told()[0]
    assert "`touch *`" in room.model.told()[1]


@pytest.mark.parametrize(
    ("op", "fields"),
    [("mode.set", {"mode": "plan"}), ("rule.add", {"effect": "deny", "text": "touch *"})],
)
async def test_a_yes_does_not_beat_what_was_forbidden_since(open_room, workspace, op, fields):
    room = await open_room(model=[TOUCH])
    await room.host.prompt()
    await room.host.next("approval.requested")
    await room.host.call(op, **fields)
    await room.host.call("approval.decide", approval_id="a1", choice="CHOICE_ONCE")
    assert (await room.host.next("tool.finished")).outcome == ev.TOOL_OUTCOME_REFUSED
    assert not (workspace / "made").exists()


@pytest.mark.threat("T5")
async def test_nothing_rides_behind_an_allowed_command(open_room, workspace):
    (workspace / "away").symlink_to(workspace.parent)
    riders = {
        "ls; touch made": "list",
        "ls && touch made": "list",
        "ls\ntouch made": "list",
        "ls | tee made": "pipeline",
        "ls $(touch made)": "substitution",
        "ls > made": "redirects",
        "ls .env": "protected",
        "ls away": "outside",
        "ls vault/x": "protected",
    }
    model = [turn for command in [*riders, "ls -l"] for turn in (call("bash", command=command), "")]
    room = await open_room(allow=["ls *"], protect=["vault/"], model=model)
    for command, why in riders.items():
        assert await fate(room) == "asks", command
        assert why in room.host.seen("approval.requested")[-1].reason
    assert await fate(room) == "runs"
    assert not (workspace / "made").exists()


async def test_auto_mode_asks_when_a_denied_command_may_be_hiding(open_room):
    hidden = call("bash", command="x=touch; $x made")
    room = await open_room(mode="auto", deny=["touch *"], model=[hidden])
    assert await fate(room) == "asks"


@pytest.mark.threat("T6")
async def test_neither_always_nor_any_rule_lifts_a_deny(open_room):
    # Both are harmless if they do run.
    built_in, own = "moothall login --list", "ls forbidden"
    model = [call("bash", command="ls"), "", call("bash", command=own), ""]
    room = await open_room(deny=[own], model=[*model, call("bash", command=built_in)])
    await room.host.prompt()
    assert (await room.host.answer("CHOICE_ALWAYS")).rule == "ls *"
    await room.host.next("run.finished")
    await room.host.call("rule.add", effect="allow", text=built_in)
    await room.host.call("mode.set", mode="auto")

    assert [await fate(room), await fate(room)] == ["refused", "refused"]
    assert "No rule allows that" in room.model.told()[-1]


async def test_always_and_block_become_rules_that_outlast_a_restart(open_room):
    odd = "docs/[a]*.md"
    first = [call("write", path=odd, content="1"), call("bash", command="cd . && touch made")]
    again = [call("edit", path=odd, old="1", new="2"), "", TOUCH, ""]
    room = await open_room(model=[first, "", *again, call("write", path="docs/a.md", content="3")])
    await room.host.prompt()
    await room.host.answer("CHOICE_ALWAYS")
    await room.host.answer("CHOICE_BLOCK", reason="Never.")
    await room.host.next("run.finished")
    assert room.model.told()[1] == "Not run. The host blocked it in this room. Never."

    await room.restart()
    await room.host.skip_history()

    assert await rules(room) == [
        ("allow", r"write:/docs/\[a\]\*.md", "card"),
        ("deny", "touch *", "card"),
    ]
    assert [await fate(room) for _ in range(3)] == ["runs", "refused", "asks"]


async def test_a_deny_on_writes_holds_through_links_and_letter_case(open_room, workspace):
    (workspace / "db").mkdir()
    (workspace / "alias").symlink_to("db")
    writes = [call("write", path=path, content="x") for path in ("alias/a", "DB/a", "x/../db/b/c")]
    room = await open_room(mode="auto", deny=["write:db/"], model=[writes])
    assert await fate(room) == "refused"


@pytest.mark.threat("T12")
@pytest.mark.parametrize(
    "attempts",
    [
        [call("bash", command=x) for x in ("rm a", "cd . && /bin/rm -f a", "ls | xargs rm")],
        [call("write", path=x, content=x) for x in ("a", "./a", "b/../a")],
    ],
    ids=["program", "path"],
)
async def test_a_class_refused_twice_in_a_run_is_not_asked_again(open_room, attempts):
    room = await open_room(model=[*attempts, TOUCH, "", attempts[0]])
    await room.host.prompt()
    cards = [await room.host.answer("CHOICE_REJECT") for _ in range(3)]
    await room.host.next("run.finished")

    assert cards[2].command == "touch made"
    assert "twice in this run" in room.model.told()[2]
    assert await fate(room) == "asks"


@pytest.mark.threat("T12")
async def test_a_lapse_is_not_counted_against_the_agent(open_room, clock):
    room = await open_room(model=[TOUCH] * 3)
    await room.host.prompt()
    for _ in range(2):
        await room.host.next("approval.requested")
        clock.advance(30 * 60)
    assert (await room.host.next("approval.requested")).approval_id == "a3"


@pytest.mark.threat("T13")
async def test_only_the_host_sees_or_changes_the_rules(open_room):
    room = await open_room(deny=["curl *"], model=[TOUCH])
    guest, device = await room.admit(), await room.pair()
    attempts = {
        "rule.add": {"effect": "allow", "text": "touch *"},
        "rule.remove": {"rule_id": "p1"},
        "rule.list": {},
        "mode.set": {"mode": "auto"},
        "model.set": {"model": "openai:other"},
    }
    for member in (guest, device):
        for op, fields in attempts.items():
            assert isinstance(await refusal(member.call(op, **fields)), Denied)
    await room.host.prompt()
    await device.next("approval.requested")
    always = device.call("approval.decide", approval_id="a1", choice="CHOICE_ALWAYS")
    assert isinstance(await refusal(always), Denied)

    assert await rules(room) == [("deny", "curl *", "flag")]
    assert not guest.seen("rule.added")
    await room.host.call("rule.remove", rule_id="p1")
    assert await rules(room) == []


@pytest.mark.parametrize(
    "text",
    ["ls; rm *", "ls *.py", "write:", "write:!a", "write:../x", " ", "write:*.{a,b}", "read:x"],
)
async def test_a_rule_that_cannot_be_understood_is_refused(open_room, text):
    room = await open_room()
    assert isinstance(await refusal(room.host.call("rule.add", effect="deny", text=text)), Invalid)
    assert await rules(room) == []


async def test_the_model_changes_between_runs_and_the_context_stays(open_room):
    room = await open_room(model=[TOUCH])
    await room.host.prompt("remember the milk")
    await room.host.next("approval.requested")
    assert isinstance(await refusal(room.host.call("model.set", model="openai:other")), Conflict)
    await room.host.call("run.abort")
    assert isinstance(await refusal(room.host.call("model.set", model="google:nokey")), Invalid)

    await room.host.call("model.set", model="openai:other")
    await room.host.run()

    assert room.model.requests[-1]["model"] == "other"
    assert "remember the milk" in str(room.model.requests[-1])
    assert (await room.host.call("room.describe")).model == "openai:other"
    assert room.folder.flags.model == "openai:other"


async def test_a_glob_may_spell_out_the_workspaces_path(open_room, workspace):
    (workspace / "notes").write_text("words")
    model = [[WRITE, call("read", path="notes")]]
    rules = {"deny": [f"write:{workspace}/made"], "protect": [f"{workspace}/notes"]}
    assert await fate(await open_room(mode="auto", model=model, **rules)) == "refused"


async def test_a_program_named_like_a_kind_of_rule_is_quoted_in_its_rules(open_room):
    room = await open_room(model=[call("bash", command="write:x")])
    await room.host.prompt()
    card = await room.host.next("approval.requested")
    assert (card.rule, list(card.blocks)) == ("'write:x'", ["'write:x' *"])


@pytest.mark.parametrize("program", ["e:", "write:made", "mcp:a/b"])
async def test_a_rule_for_such_a_program_stays_one_once_it_is_stored(open_room, program):
    room = await open_room(mode="auto", model=[call("bash", command=program), "", WRITE])
    await room.host.call("rule.add", effect="deny", text=f"'{program}'")
    assert [await fate(room), await fate(room)] == ["refused", "runs"]
