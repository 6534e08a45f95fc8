"""Makes the README's pictures from a real room. Only the model is a script."""

import asyncio
import os
import re
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

from playwright.async_api import expect

from moothall.client import attach
from moothall.clock import SYSTEM_CLOCK
from moothall_hostd.models.demo_script import PROJECT, TEST_COMMAND
from moothall_terminal.ui.app.room_app import RoomApp
from support.clients.browser import PHONE, chromium
from support.models.scripted import call
from support.rooms import OpenRoom

HERE = Path(__file__).parent
OLD = "    return [cents // people] * people"
NEW = (
    "    share, left = divmod(cents, people)\n"
    "    return [share + (person < left) for person in range(people)]"
)
MODEL = [
    call("read", path="bill.py"),
    [
        "Whole division drops the remainder: `1000 // 3` is 333, so **one cent is lost**. ",
        "I will hand it out a cent at a time.",
        call("edit", path="bill.py", old=OLD, new=NEW),
    ],
    ["Now the tests.", call("bash", command=TEST_COMMAND)],
    "The test passes. Three people now split $10 like this:\n\n"
    "```python\n>>> split(1000, 3)\n[334, 333, 333]\n```",
]


async def picture_of_the_app(browser):
    async with attach() as host:
        app = RoomApp(lambda app: app.attend(host))
        async with app.run_test(size=(120, 32)) as pilot:
            await pilot.pause(2)
            await pilot.press("shift+tab")
            await pilot.pause(1)
            drawing = app.export_screenshot(title="moothall host")
    # The drawing names a web font, which is left out so that nothing is fetched.
    drawing = re.sub(r"@font-face \{.*?\}", "", drawing, flags=re.DOTALL)
    page = await browser.launched.new_page(viewport={"width": 1500, "height": 900})
    await page.set_content(drawing.replace("Fira Code", "DejaVu Sans Mono"))
    await page.locator("svg").screenshot(path=HERE / "terminal.png", omit_background=True)


async def visit(stack, room):
    browser = await stack.enter_async_context(chromium())
    ada = await browser.open(
        room.link, {"viewport": {"width": 1000, "height": 760}}, device_scale_factor=2
    )
    await ada.knock("ada")
    knock = await room.host.next("join.requested")
    await room.host.call("join.decide", request_id=knock.request_id, allow=True)
    await ada.inside()
    ben = await room.admit("ben", role="viewer")
    pairing = (await room.host.call("device.pair")).link
    phone = await browser.open(pairing, PHONE, theme="dark", device_scale_factor=2)
    await phone.knock("hana's phone")
    await phone.inside()

    await ada.prompt("A cent goes missing when we split the bill. Please fix it.")
    await expect(phone.card).to_contain_text("divmod")
    await picture_of_the_app(browser)
    await room.host.answer()
    await ben.call("chat.post", text="So that is where my cent went.")
    await expect(phone.card).to_contain_text(TEST_COMMAND)
    await phone.read_card()
    await expect(phone.button("Allow once")).to_be_enabled()
    await phone.picture(HERE / "phone.png")
    await phone.answer("Allow once")
    await room.host.next("run.finished")
    await ada.sees("334")
    await ada.picture(HERE / "browser.png")
    assert not browser.faults


async def main(scratch):
    async with AsyncExitStack() as stack:
        room = OpenRoom(stack, scratch / "home", scratch / "bills", SYSTEM_CLOCK)
        await visit(stack, await room.open(model=MODEL))


with tempfile.TemporaryDirectory() as folder:
    os.environ["MOOTHALL_HOME"] = f"{folder}/home"
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    Path(folder, "bills").mkdir()
    for name, text in PROJECT.items():
        Path(folder, "bills", name).write_text(text)
    asyncio.run(main(Path(folder)))
