"""A reply goes back to its provider as it came, against servers that refuse anything else.

The rules for Claude's thinking are those of
https://platform.claude.com/docs/en/build-with-claude/preserved-thinking
"""

import json
import shutil
from pathlib import Path

import httpx
import pytest

from moothall.sealed.identity import RoomIdentity
from moothall.v1 import events_pb2 as ev
from moothall_hostd.storage.room_folder import RoomFolder
from support.models.scripted import Call, Failure, Pause, Stop, Thought, call
from support.rooms import OpenRoom

CLAUDE = "anthropic:claude-sonnet-5-5"
TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


def look():
    return call("glob", pattern="*")


def thinking(name):
    return Thought(f"about {name}", f"sig-{name}")


def sent_thinking(room):
    blocks = (x for message in room.model.requests[-1]["messages"] for x in message["content"])
    return [block["signature"].removeprefix("sig-") for block in blocks if "signature" in block]


async def completes(room):
    finished = await room.host.run()
    assert (finished.error.message, room.model.refused) == ("", [])
    assert finished.outcome == ev.RUN_OUTCOME_COMPLETED


async def test_interleaved_thinking_goes_back_in_order_even_after_a_restart(open_room):
    reply = [thinking("a"), "First 🙂. ", look(), thinking("b"), "Second.", look()]
    room = await open_room(provider="anthropic", model=[reply, [thinking("c"), "Done."]])
    await completes(room)
    await room.restart()
    await completes(room)

    replayed = room.model.requests[-1]["messages"][1]["content"]
    assert [block.get("text", block["type"]) for block in replayed] == [
        *("thinking", "First 🙂. ", "tool_use", "thinking", "Second.", "tool_use")
    ]
    assert sent_thinking(room) == ["a", "b", "c"]
    message = room.host.seen("message.finished")[0]
    assert (message.text, len(message.calls), len(message.thoughts)) == ("First 🙂. Second.", 2, 2)
    assert message.SerializeToString().count(b"Second.") == 1


@pytest.mark.parametrize("change", ["notes", "tools", "summary"])
async def test_thinking_is_dropped_once_what_came_before_it_changes(room_with, workspace, change):
    room = await room_with(CLAUDE, "word " * 2000, [thinking("old"), look()], "Seen.")
    await completes(room)
    await completes(room)
    assert sent_thinking(room) == ["old"]

    if change == "notes":
        (workspace / "AGENTS.md").write_text("Use tabs.")
    elif change == "tools":
        await room.host.call("agent.add", name="reviewer", url="http://127.0.0.1:1")
    else:
        room.model.replies += [Failure(400, "prompt is too long"), "A summary."]
    room.model.replies += [[thinking("new"), look()]]
    await completes(room)

    assert sent_thinking(room) == ["new"]
    assert str(room.model.requests[-1]["messages"]).count("'tool_use'") == 2


@pytest.mark.parametrize(
    "altered",
    [
        [Thought(f"It is {TOKEN}", "sig-secret"), look()],
        [f"It is {TOKEN} ", look()],
        [call("glob", pattern=TOKEN)],
        [Call("glob", '{"pattern": ')],
        [call("no such tool!")],
    ],
    ids=["secret thought", "secret text", "secret argument", "broken call", "unusable name"],
)
async def test_a_reply_that_is_stored_altered_takes_its_thinking_with_it(room_with, altered):
    replies = [thinking("a"), look()], [*altered, thinking("b"), look()], [thinking("c"), look()]
    room = await room_with(CLAUDE, *replies)
    await completes(room)
    assert sent_thinking(room) == ["c"]
    assert TOKEN not in str(room.model.requests)


@pytest.mark.parametrize("name", ["gpt-6.1-terra", "our-deployment"])
async def test_a_reasoning_model_at_another_address_gets_its_reasoning_and_phase_back(
    room_with, workspace, name
):
    """https://cookbook.openai.com/examples/reasoning_function_calls"""
    reply = [thinking("a"), "Looking.", look(), thinking("b"), look()]
    room = await room_with(f"openai:{name}", reply, "Found it.")
    assert (await room.host.run()).outcome == ev.RUN_OUTCOME_COMPLETED

    first, said, _, second, _ = room.model.requests[-1]["input"][1:6]
    assert [first["encrypted_content"], second["encrypted_content"]] == ["sig-a", "sig-b"]
    assert said["phase"] == "commentary"
    # Only a name that is not known costs one refused request, and only once.
    assert len(room.model.refused) == (name == "our-deployment")
    room.model.refused.clear()
    (workspace / "AGENTS.md").write_text("Use tabs.")
    await completes(room)


async def test_reasoning_that_the_provider_can_no_longer_read_is_dropped_for_good(room_with):
    unreadable = Failure(400, "The encrypted content for item rs_1 could not be verified.")
    room = await room_with("openai:gpt-6.1-terra", [thinking("a"), look()], unreadable, look())
    await completes(room)
    assert ["sig-a" in str(each) for each in room.model.requests] == [False, True, False, False]


@pytest.mark.parametrize("odd", [[thinking("a"), "So. ", thinking("b")], [thinking("a"), "\n"]])
async def test_reasoning_that_no_item_follows_does_not_fail_every_later_prompt(room_with, odd):
    room = await room_with("openai:gpt-6.1-terra", [look(), *odd], [thinking("c"), look()])
    assert (await room.host.run()).outcome == ev.RUN_OUTCOME_COMPLETED
    assert len(room.model.refused) == 1
    assert "sig-c" in str(room.model.requests[-1])


@pytest.mark.parametrize("cause", ["refusal", "another model"])
async def test_geminis_signatures_are_dropped_once_they_may_be_invalid(room_with, cause):
    room = await room_with("google:gemini-3-pro", [Thought("", "Zmlyc3Qh"), look()])
    await completes(room)
    assert "Zmlyc3Qh" in str(room.model.requests[-1])

    if cause == "refusal":
        room.model.replies += [Failure(400, "Corrupted thought signature.")]
    else:
        await room.host.call("model.set", model="google:gemini-3-flash")
    room.model.replies += [[Thought("", "c2Vjb25k"), look()]]
    await completes(room)

    assert [x in str(room.model.requests[-1]) for x in ("Zmlyc3Qh", "c2Vjb25k")] == [False, True]


async def test_a_proxy_with_no_responses_api_is_asked_by_chat_completions(room_with):
    room = await room_with("openai:gpt-5.4", Failure(404), look())
    await completes(room)
    assert ["messages" in each for each in room.model.requests] == [False, True, True]


async def test_a_model_that_needs_the_responses_api_stays_with_it_after_a_404(room_with):
    room = await room_with("openai:gpt-6.1-terra", Failure(404, "No such deployment"))
    assert "No such deployment" in (await room.host.run()).error.message
    await completes(room)


async def test_openrouters_reasoning_details_go_back_whole(open_room):
    room = await open_room(model=[[Thought("let me look", "opaque"), look()]])
    await completes(room)
    text, encrypted = room.model.requests[-1]["messages"][2]["reasoning_details"]
    assert (text["text"], encrypted["data"]) == ("let me look", "opaque")


async def test_two_calls_with_one_index_stay_two(open_room, workspace):
    calls = [Call("write", json.dumps({"path": x, "content": x}), f"id_{x}", 0) for x in "ab"]
    room = await open_room(mode="auto", model=[calls])
    await completes(room)
    assert [(workspace / name).read_text() for name in "ab"] == ["a", "b"]


async def test_another_providers_calls_and_thinking_are_accepted_after_a_switch(open_room):
    room = await open_room(provider="google", model=[look(), "Seen.", [thinking("a"), look()]])
    await completes(room)
    for provider in ("anthropic", "openai", "google"):
        address = room.model.base_url(provider)
        await room.host.call("model.set", model=f"{provider}:scripted", base_url=address)
        await completes(room)


async def test_thinking_outlasts_a_reply_that_was_cut(room_with):
    replies = [thinking("a"), look()], [thinking("b"), "So ", Stop("length")], ["far ", Pause()]
    room = await room_with(CLAUDE, *replies, [thinking("c"), look()])
    await room.host.prompt()
    await room.host.until(lambda: "far" in room.host.text())
    await room.host.call("run.abort")
    await completes(room)
    assert sent_thinking(room) == ["a", "c"]


@pytest.mark.parametrize(
    ("name", "tokens"), [("claude-sonnet-5-5", 128_000), ("claude-haiku-4-5", 64_000)]
)
async def test_the_output_limit_is_the_models_own(room_with, name, tokens):
    room = await room_with(f"anthropic:{name}")
    await completes(room)
    assert room.model.requests[0]["max_tokens"] == tokens


async def test_a_room_stored_by_the_first_release_resumes_and_takes_a_prompt(
    stack, home, workspace, clock
):
    """Its log has a stopped run, a summary that replaced it, and then interleaved thinking."""
    stored = Path(__file__).with_name("released_room")
    secret = json.loads((stored / "room.json").read_text())["secret"]
    room_id = RoomIdentity(bytes.fromhex(secret)).room
    room = OpenRoom(stack, home, workspace, clock)
    shutil.copytree(stored, home / "rooms" / room_id)
    room.folder = RoomFolder.open(home, room_id)
    await room.open(provider="anthropic", model=[[thinking("new"), look()]])

    await completes(room)

    assert sum(len(each.thoughts) for each in room.host.seen("message.finished")) == 4
    assert sent_thinking(room) == ["new"]
    opening, calls, results, answer, *_ = room.model.requests[-1]["messages"]
    summary, prompt = (block["text"] for block in opening["content"])
    assert summary.endswith("> They stopped a deletion, and got a long answer.")
    assert prompt == 'From "hana", the host:\nwhat do the notes say?'
    assert [block["name"] for block in calls["content"]] == ["read", "glob"]
    assert "forty-two" in str(results)
    assert answer["content"][0]["text"] == "The notes say forty-two."


async def test_the_scripted_anthropic_server_refuses_what_the_real_one_does(room_with):
    room = await room_with(CLAUDE, *([thinking(name), look()] for name in "abc"))
    await completes(room)

    async def status_after(change):
        request = json.loads(json.dumps(room.model.requests[3]))
        change(request, [each["content"] for each in request["messages"]])
        async with httpx.AsyncClient() as client:
            return (await client.post(f"{room.model.url}/v1/messages", json=request)).status_code

    assert await status_after(lambda _, turns: turns[1].pop(0)) == 200
    for change in (
        lambda _, turns: turns[3].pop(0),
        lambda _, turns: turns[1].reverse(),
        lambda _, turns: turns[1][0].update(thinking="other"),
        lambda _, turns: turns[0][0].update(text="other"),
        lambda _, turns: turns[-1].append({"type": "text", "text": " "}),
        lambda _, turns: turns[-1][0].update(tool_use_id="other"),
        lambda request, _: request["tools"].pop(),
        lambda request, _: request.update(max_tokens=128_001),
    ):
        assert await status_after(change) == 400
