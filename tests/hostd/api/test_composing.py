"""What clients show around the input: who types, file names, context and cost."""

import pytest

from moothall.errors import Denied
from support.rooms import refusal


async def test_typing_is_passed_on_sparingly_and_not_stored(open_room, clock):
    room = await open_room()
    guest = await room.admit()
    for pause in (0, 1, 1):
        clock.advance(pause)
        await guest.call("presence.typing")
    await guest.call("chat.post", text="hello")
    await room.host.next("chat.posted")
    assert [each.member_id for each in room.host.seen("presence.typing")] == [guest.id] * 2
    assert "presence_typing" not in str(await room.host.call("history.list"))


async def test_files_are_found_by_any_part_but_not_if_protected_or_ignored(open_room, workspace):
    for name in ("src/rebill.py", "src/deep/Bill.py", "bill.pem", "out/bill.js"):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).touch()
    (workspace / ".gitignore").write_text("out/")
    room = await open_room()
    guest = await room.admit()
    found = await guest.call("file.find", query="bill")
    assert list(found.paths) == ["src/deep/Bill.py", "src/rebill.py"]

    await room.restart(prompts="review")
    assert isinstance(await refusal(guest.call("file.find")), Denied)
    assert (await room.host.call("file.find")).paths


async def test_a_member_is_told_what_their_role_may_call(open_room):
    room = await open_room()
    operations = (await (await room.admit(role="viewer")).call("room.describe")).operations
    assert "access.request" in operations
    assert "prompt.submit" not in operations


@pytest.mark.parametrize(("provider", "tokens"), [("anthropic", 18), ("openai", 1000)])
async def test_context_use_is_measured_or_estimated(open_room, provider, tokens):
    room = await open_room(provider=provider, context_tokens=50_000)
    await room.host.run()
    (message,) = room.host.seen("message.finished")
    assert (message.context.tokens, message.context.window) == (pytest.approx(tokens, 0.1), 50_000)
    assert not message.usage.HasField("cost_usd")


async def test_a_providers_own_model_has_its_list_price(moothall, start_model):
    model = await start_model("Hello.")
    variables = {"ANTHROPIC_API_KEY": "a-key-for-a-test", "ANTHROPIC_BASE_URL": model.url}
    host = await moothall("host", "--json", "--model", "anthropic:claude-haiku-4-5", env=variables)
    await host.call("prompt.submit", text="hello")
    usage = (await host.event("message.finished"))["usage"]
    assert usage["cost_usd"] == pytest.approx((11 * 1 + 7 * 5) / 1e6)
