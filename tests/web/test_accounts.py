"""Spending, caps and the record, in a browser."""

import pytest
from playwright.async_api import expect

from support.models.scripted import call

pytestmark = pytest.mark.needs("chromium", "npm")


async def test_a_guest_sees_their_cap_their_spending_and_who_approved(open_room, admit):
    room = await open_room(provider="anthropic", model=[call("write", path="f", content="x")])
    ada = await admit(room)
    await room.host.call("budget.set", scope=ada.id, cap={"tokens": 10, "usd": 2})
    await ada.sees("The cap of ada m1 is $2.00 or 10 tokens.")
    await ada.prompt("<img src=x> write it")
    await room.host.answer()
    await ada.sees("The host can raise it")

    await ada.button("Spending and record").click()

    dialog = ada.page.get_by_role("dialog")
    for text in (
        "ada m1 has spent 18 tokens (all with no known price). Cap: $2.00 or 10 tokens, reached.",
        "r1, proposed by ada m1",
        "<img src=x> write it",
        "write f a1 allowed by hana host",
    ):
        await expect(dialog).to_contain_text(text)
    assert await ada.barriers() == []
    await ada.page.keyboard.press("Escape")
    await expect(dialog).to_be_hidden()
