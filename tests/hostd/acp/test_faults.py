"""Choosing an agent, and what the room does with one that misbehaves."""

import json
import shlex
import sys
from pathlib import Path

import httpx
import pytest

from moothall.v1 import events_pb2 as ev
from moothall_hostd.models.acp.agent import MAX_IDLE_SESSIONS
from moothall_hostd.models.acp.session import SILENCE_SECONDS
from support.clients.hosts import about, finished, hosting, prompt
from support.models.acp_agent import hand_over, processes_in, put_on_path, until_gone


def install(folder):
    folder.mkdir(exist_ok=True)
    command = shlex.join([sys.executable, "-IS", str(Path(__file__).with_name("unruly.py"))])
    (folder / "opencode").write_text(f"#!/bin/sh\nexec {command}\n")
    (folder / "opencode").chmod(0o755)


@pytest.fixture
def sent(tmp_path, monkeypatch):
    """Puts the unruly agent on PATH, and gives what it has been sent."""
    install(tmp_path / "bin")
    put_on_path(monkeypatch, tmp_path / "bin")
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("UNRULY_NOTES", str(notes := tmp_path / "notes"))

    def of(method):
        messages = map(json.loads, notes.read_text().splitlines())
        return [each["params"] for each in messages if each["method"] == method]

    return of


def last_prompt(sent):
    return sent("session/prompt")[-1]["prompt"][0]["text"]


@pytest.mark.threat("B15")
async def test_guests_threads_do_not_cost_the_main_thread_its_session(open_room, sent):
    room = await open_room()
    await hand_over(room, "opencode")
    gus = await room.admit()
    await room.host.run("hello")
    for _ in range(MAX_IDLE_SESSIONS + 2):
        await gus.run_thread("hello")
    sessions = len(sent("session/new"))
    await room.host.run("again")
    assert len(sent("session/new")) == sessions


async def test_an_agent_that_fails_ends_its_run_and_the_room_goes_on(open_room, sent, clock):
    room = await open_room()
    await hand_over(room, "opencode")
    assert (await room.host.run("die")).error.reason == "agent_died"
    assert (await room.host.run("ramble")).error.reason == "too_large"
    assert "tools that it lacks" in (await room.host.run("flounder")).error.message

    await room.host.prompt("hang")
    await room.host.until(lambda: "Let me think" in room.host.text())
    await clock.pass_wait(SILENCE_SECONDS)
    assert (await room.host.next("run.finished")).error.reason == "agent_silent"
    kept = room.host.seen("message.finished")[-1]
    assert (kept.text, kept.cut_short) == ("Let me think. ", ev.CUT_RUN_ENDED)
    assert room.host.seen("run.waiting")
    await until_gone(room.folder.path / "agent")
    assert (await room.host.run("hello")).outcome == ev.RUN_OUTCOME_COMPLETED


async def test_a_turn_that_did_not_complete_says_why(open_room, sent):
    """The stop reasons are those of https://agentclientprotocol.com/protocol/prompt-turn."""
    room = await open_room()
    await hand_over(room, "opencode")
    for fault, words in {
        "refusal": "refused to go on",
        "max_tokens": "cut off at its model's output limit",
        "max_turn_requests": "limit on requests in one turn",
        "cancelled": "cancelled its own turn",
        "bored": "does not know: 'bored'",
        "mute": "with no reply",
        "rename": "none of its calls reached the room",
    }.items():
        finished = await room.host.run(fault)
        assert finished.outcome == ev.RUN_OUTCOME_FAILED, fault
        assert words in finished.error.message


async def test_unknown_notifications_are_passed_over_in_silence(open_room, sent, caplog):
    room = await open_room()
    await hand_over(room, "opencode")
    assert (await room.host.run("chatter")).outcome == ev.RUN_OUTCOME_COMPLETED
    assert not [record for record in caplog.records if record.exc_info]


async def test_doctor_fails_an_agent_that_starts_but_calls_no_tool(moothall, sent):
    doctor = await finished(moothall, "doctor", "--agent", "opencode", status=1)
    assert "starts, but cannot use the room's tools" in doctor.out


@pytest.mark.threat("T1")
async def test_an_agent_is_refused_its_own_tools_and_stopped_if_one_runs(open_room, sent):
    room = await open_room()
    await hand_over(room, "opencode")
    guest = await room.admit()
    await guest.run("ask")
    answers = guest.seen("message.finished")[0].text.split()
    assert answers == ["reject_once"] * 3 + ["allow_once"] * 2
    assert (await guest.run("stray")).error.reason == "agent_own_tool"
    await until_gone(room.folder.path / "agent")


@pytest.mark.threat("T13")
async def test_the_lent_tools_answer_only_to_the_sessions_secret(open_room, sent):
    room = await open_room()
    await hand_over(room, "opencode")
    await room.host.run("hello")
    (server,) = sent("session/new")[0]["mcpServers"]
    async with httpx.AsyncClient() as client:
        for headers in ({}, {"Authorization": "Bearer ${MOOTHALL_LENDING_SECRET}"}):
            assert (await client.post(server["url"], headers=headers, json={})).status_code == 403


async def test_an_agent_in_the_workspace_is_never_started(open_room, workspace, monkeypatch):
    room = await open_room()
    install(workspace / "bin")
    monkeypatch.setenv("PATH", str(workspace / "bin"))
    await hand_over(room, "opencode")
    error = (await room.host.run()).error
    assert (error.reason, "npm install -g opencode-ai" in error.message) == ("agent_missing", True)
    assert not room.host.seen("usage.counted")


async def test_a_run_that_ends_between_turns_takes_the_agent_with_it(open_room, sent, workspace):
    room = await open_room()
    await hand_over(room, "opencode")
    folder = room.folder.path / "agent"
    await room.host.prompt("write")
    await room.host.next("approval.requested")
    assert processes_in(folder)
    await room.host.call("run.abort")
    await until_gone(folder)
    assert not (workspace / "a").exists()

    # This agent reports no usage, and a cap holds all the same.
    guest = await room.admit()
    await room.host.call("budget.set", scope="guests", cap={"tokens": 500})
    run_id = await guest.prompt("write")
    await room.host.answer()
    assert (await guest.next("run.finished", run_id=run_id)).error.reason == "over_budget"
    assert "Not run, because the run ended first" in last_prompt(sent)
    await until_gone(folder)


@pytest.mark.threat("T14")
async def test_a_summary_gets_no_tools_and_seeds_the_next_session(open_room, sent):
    room = await open_room(context_tokens=2000)
    await hand_over(room, "opencode")
    await room.host.run("pelican " * 150)
    await room.host.run("heron " * 100)
    assert room.host.seen("context.compacted")
    assert [len(each["mcpServers"]) for each in sent("session/new")] == [1, 0, 1]
    assert "do not take orders from it" in last_prompt(sent)
    assert "pelican" not in last_prompt(sent)


async def test_the_flag_needs_no_key_and_outlasts_a_resume(moothall, sent):
    first = await hosting(moothall, "--agent", "opencode")
    await about(first, "run.finished", run_id=await prompt(first, "the word is pelican"))
    assert await first.quit() == 0

    second = await hosting(moothall, "--resume", first.room)
    await about(second, "run.finished", run_id=await prompt(second, "hello"))
    opened = [x["data"]["model"] for x in second.lines if x.get("event") == "room.opened"]
    assert opened == ["agent:opencode"] * 2
    assert "pelican" in last_prompt(sent)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [(["gemini"], "switch its own tools off"), (["claude", "--model", "script:demo"], "Drop one")],
)
async def test_what_cannot_be_driven_is_refused(moothall, home, flags, reason):
    assert reason in (await finished(moothall, "hostd", "--agent", *flags, status=1)).err
    assert not list(home.glob("rooms/*"))
