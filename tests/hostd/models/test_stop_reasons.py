"""Every way in which a reply can end, fail or stall is continued, retried or told in words.

https://platform.claude.com/docs/en/build-with-claude/handling-stop-reasons
"""

import pytest

from moothall.v1 import events_pb2 as ev
from moothall_hostd.models.model import RETRY_SECONDS
from moothall_hostd.redaction.credentials import read_credentials
from support.clients.hosts import about, finished, prompt
from support.models.scripted import Comment, Failure, Pause, Stop, call

each_api = pytest.mark.parametrize(
    "spec", ["anthropic:claude-sonnet-5-5", "openai:gpt-6.1-terra", "openai:local", "google:m"]
)
each_provider = pytest.mark.parametrize("provider", ["anthropic", "openai", "google"])
WRITE = call("write", path="made", content="x")
LONG = "word " * 3000
KEY = "sk-test-0123456789abcdef"


def said(member):
    return [(each.text, each.cut_short) for each in member.seen("message.finished")]


@each_api
async def test_a_refused_or_cut_reply_runs_nothing_and_is_never_called_complete(
    room_with, workspace, clock, spec
):
    room = await room_with(spec, ["I will ", WRITE, Stop("refusal")], mode="auto")
    refused = await room.host.run()
    assert (refused.outcome, refused.error.reason) == (ev.RUN_OUTCOME_FAILED, "refused")
    assert said(room.host) == [("I will ", ev.CUT_RUN_ENDED)]

    room.model.replies += [["Half ", WRITE, Stop("length")], "and the rest."]
    assert (await room.host.run()).outcome == ev.RUN_OUTCOME_COMPLETED
    assert said(room.host)[1:] == [("Half ", ev.CUT_OUTPUT_LIMIT), ("and the rest.", 0)]
    assert "cut off at the output limit" in str(room.model.requests[-1])

    for reason, words in (("cut", "broke off"), ("malformed", "stopped early")):
        room.model.replies += [["A start ", WRITE, Stop(reason)], "Whole."]
        run_id = await room.host.prompt()
        retrying = await room.host.next("run.retrying")
        assert words in retrying.error.message
        await clock.pass_wait(retrying.wait_seconds)
        await room.host.next("run.finished", run_id=run_id, outcome=ev.RUN_OUTCOME_COMPLETED)
        assert said(room.host)[-1] == ("Whole.", 0)

    assert not (workspace / "made").exists()
    assert room.model.refused == []


async def test_a_reply_that_keeps_reaching_the_limit_ends_the_run(open_room):
    room = await open_room(provider="anthropic", model=[[WRITE, Stop("length")]] * 9)
    assert (await room.host.run()).error.reason == "output_limit"
    assert (len(room.model.requests), room.model.refused) == (4, [])


async def test_a_reply_that_fills_the_window_is_followed_by_a_summary(open_room):
    model = [LONG, ["So ", WRITE, Stop("window")], "A summary.", "far."]
    room = await open_room(provider="anthropic", model=model)
    await room.host.run()
    assert (await room.host.run()).outcome == ev.RUN_OUTCOME_COMPLETED
    assert said(room.host)[1:] == [("So ", ev.CUT_CONTEXT_FULL), ("far.", 0)]
    assert len(room.host.seen("context.compacted")) == 1


@pytest.mark.parametrize("reason", ["length", "refusal"])
async def test_a_summary_that_is_cut_or_refused_replaces_nothing(open_room, reason):
    room = await open_room(context_tokens=4000, model=[LONG, ["Half a summ", Stop(reason)]])
    await room.host.run()
    assert (await room.host.run()).outcome == ev.RUN_OUTCOME_FAILED
    assert (room.host.seen("context.compacted"), len(said(room.host))) == ([], 1)


LLAMA_CPP = {
    "code": 400,
    "message": "the request exceeds the available context size, try increasing it",
    "type": "exceed_context_size_error",
    "n_prompt_tokens": 9000,
    "n_ctx": 8192,
}
# https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/546
LM_STUDIO = (
    "Trying to keep the first 9000 tokens when context the overflows. However, the model is "
    "loaded with context length of only 8192 tokens, which is not enough."
)


@pytest.mark.parametrize(
    "overflow",
    [
        Failure(400, body={"error": LLAMA_CPP}),
        Failure(400, body={"error": LM_STUDIO}),
        ["", Failure(500, "Cannot truncate prompt with n_keep (9000) >= n_ctx (8192)")],
    ],
    ids=["llama.cpp", "LM Studio", "LM Studio in mid-stream"],
)
async def test_a_local_servers_overflow_brings_a_summary_and_teaches_the_window(
    open_room, workspace, overflow
):
    (workspace / "AGENTS.md").write_text("note " * 6000)
    room = await open_room(model=[LONG, overflow, "A summary.", "Fits."])
    await room.host.run()
    assert (await room.host.run()).outcome == ev.RUN_OUTCOME_COMPLETED
    assert len(room.host.seen("context.compacted")) == 1
    assert room.host.seen("message.finished")[-1].context.window == 8192
    assert len(str(room.model.requests[-1]["messages"])) < 8192


@pytest.mark.parametrize("start", [[], ["Let me ", Comment(), Comment()]], ids=["none", "comments"])
async def test_silence_is_told_and_has_a_deadline(open_room, clock, start):
    pause = Pause()
    room = await open_room(model=[[*start, pause], "At last."])
    guest = await room.admit()
    await guest.prompt()
    await pause.reached.wait()
    await guest.until(lambda: guest.text() or not start)

    for seconds, total in ((30, 30), (90, 120)):
        clock.advance(seconds)
        await guest.next("run.waiting", silent_seconds=total)
    clock.advance(180)
    retrying = await guest.next("run.retrying")
    assert "nothing for 5 minutes" in retrying.error.message
    await clock.pass_wait(retrying.wait_seconds)
    assert (await guest.next("message.finished")).text == "At last."


async def test_a_slow_reply_that_makes_progress_has_no_deadline(open_room, clock):
    pauses = [Pause() for _ in range(3)]
    room = await open_room(model=[[part for pause in pauses for part in ("more ", pause)]])
    await room.host.prompt()
    for pause in pauses:
        await room.host.next("text.delta")
        clock.advance(290)
        pause.go_on.set()
    assert (await room.host.next("run.finished")).outcome == ev.RUN_OUTCOME_COMPLETED
    assert not room.host.seen("run.retrying")


async def test_an_overload_is_waited_out_for_five_minutes_and_can_be_aborted(open_room, clock):
    room = await open_room(provider="anthropic", model=[Failure(529, "Overloaded")] * 12)
    began = clock.now()
    await room.host.prompt()
    for _ in RETRY_SECONDS:
        retrying = await room.host.next("run.retrying")
        assert retrying.error.message == "The model failed: Overloaded."
        await clock.pass_wait(retrying.wait_seconds)
    error = (await room.host.next("run.finished")).error
    assert error.message == "The model failed: Overloaded. Prompt again in a while."
    assert clock.now() - began == 300

    await room.host.prompt()
    await room.host.next("run.retrying")
    await room.host.call("run.abort")
    assert (await room.host.next("run.finished")).outcome == ev.RUN_OUTCOME_ABORTED
    assert (await room.host.run()).outcome == ev.RUN_OUTCOME_COMPLETED


@each_provider
async def test_a_wrong_key_is_a_sentence_that_names_login(open_room, monkeypatch, provider):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", KEY)
    room = await open_room(provider=provider)
    room.model.key = "another"
    error = (await room.host.run()).error
    assert (error.type, "`moothall login`" in error.message) == ("unauthenticated", True)
    assert f"correct {provider.upper()}_API_KEY" in error.message
    assert "--base-url" in error.message
    assert [x for x in ("{", "status_code", KEY[-4:]) if x in error.message] == []


async def test_a_librarys_warning_is_one_plain_line(moothall, start_model):
    flags = ("--model", "anthropic:claude-sonnet-4-5", "--base-url", (await start_model()).url)
    host = await moothall("host", "--json", *flags)
    await host.event("room.ready")
    await prompt(host, "hello")
    await about(host, "run.finished")
    await host.quit()
    assert "is deprecated by its provider" in host.err
    assert [x for x in (".py:", "warnings.warn") if x in host.err] == []


async def log_in(moothall, provider, address, key):
    login = await moothall("login", provider, "--base-url", address)
    await login.type(key)
    return await login.quit(), login.err


@each_provider
async def test_login_stores_only_a_key_that_the_provider_takes(
    moothall, start_model, home, provider
):
    model = await start_model()
    model.key, address = KEY, model.base_url(provider)
    assert await log_in(moothall, provider, address, KEY) == (0, "")
    status, complaint = await log_in(moothall, provider, address, "mistyped")
    assert (status, "refused that key" in complaint) == (1, True)
    assert f"`moothall login {provider} --base-url {address}`" in complaint
    assert read_credentials(home) == {(provider, address): KEY}


async def test_login_says_when_a_key_could_not_be_checked(moothall, dead_port):
    status, complaint = await log_in(moothall, "openai", f"http://127.0.0.1:{dead_port}", KEY)
    assert (status, "unchecked" in complaint) == (0, True)
    assert "openai" in (await finished(moothall, "login", "--list")).out
