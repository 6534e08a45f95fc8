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
from moothall_terminal.ui.app.room_app import RoomApp
from support.clients.browser import PHONE, chromium
from support.models.scripted import Pause, call
from support.repositories import make_repository
from support.rooms import OpenRoom

HERE = Path(__file__).parent
PROJECT = {
    "bill.py": '''\
def split(cents, people):
    """Each person's share."""
    return [cents // people] * people
''',
    "test_bill.py": """\
import unittest

from bill import split


class SplitTest(unittest.TestCase):
    def test_an_even_bill(self):
        self.assertEqual(split(900, 3), [300, 300, 300])
""",
}
TEST_COMMAND = "python3 -B -m unittest"
FIX = """\
    each, left = divmod(cents, people)
    shares = [each] * people
    for person in range(left):
        shares[person] += 1
    return shares"""
NEW_TEST = """300])

    def test_no_cent_is_lost(self):
        self.assertEqual(split(1000, 3), [334, 333, 333])"""
MENDING = [
    call("read", path="bill.py"),
    [
        "Whole division drops the remainder: `1000 // 3` is 333, so **one cent is lost**. ",
        "I will hand it out a cent at a time, and add a test.",
        call("edit", path="bill.py", old="    return [cents // people] * people", new=FIX),
    ],
    call("edit", path="test_bill.py", old="300])", new=NEW_TEST),
    call("bash", command=TEST_COMMAND),
    "No cent is lost now: three people split $10 as 334, 333 and 333.",
]
STILL_WORKING = [call("read", path="bill.py"), ["The tip should be added before ", Pause()]]


async def picture_of_the_app(browser, proposal_id):
    async with attach() as host:
        app = RoomApp(lambda app: app.attend(host))
        async with app.run_test(size=(120, 36)) as pilot:
            await pilot.pause(2)
            await pilot.press(*f"/proposal {proposal_id}", "enter")
            await pilot.pause(2)
            drawing = app.export_screenshot(title="moothall host")
    # The drawing names a web font, which is left out so that nothing is fetched.
    drawing = re.sub(r"@font-face \{.*?\}", "", drawing, flags=re.DOTALL)
    page = await browser.launched.new_page(viewport={"width": 1500, "height": 900})
    await page.set_content(drawing.replace("Fira Code", "DejaVu Sans Mono"))
    await page.locator("svg").screenshot(path=HERE / "terminal.png", omit_background=True)


async def visit(stack, room):
    browser = await stack.enter_async_context(chromium())
    ada = await browser.open(
        room.link, {"viewport": {"width": 1160, "height": 840}}, device_scale_factor=2
    )
    await ada.knock("ada")
    knock = await room.host.next("join.requested")
    await room.host.call("join.decide", request_id=knock.request_id, allow=True)
    await ada.inside()
    ben = await room.admit("ben")
    pairing = (await room.host.call("device.pair")).link
    phone = await browser.open(pairing, PHONE, theme="dark", device_scale_factor=2)
    await phone.knock("hana's phone")
    await phone.inside()

    room.model.scripts |= {"goes missing": MENDING, "Add a tip": STILL_WORKING}
    await ada.start_thread("A cent goes missing when we split the bill. Please fix it.")
    await ben.start_thread("Add a tip of ten per cent")
    await phone.answer("Allow in this thread")
    await expect(ada.button("Propose to the host")).to_be_visible()
    await ada.picture(HERE / "browser.png")

    await ada.button("Propose to the host").click()
    proposal_id = (await room.host.next("proposal.opened")).proposal_id
    await picture_of_the_app(browser, proposal_id)
    await phone.button(f"Review {proposal_id}").tap()
    await expect(phone.proposal).to_contain_text("divmod")
    await phone.picture(HERE / "phone.png")
    assert not browser.faults


async def main(scratch):
    async with AsyncExitStack() as stack:
        room = OpenRoom(stack, scratch / "home", scratch / "bills", SYSTEM_CLOCK)
        await visit(stack, await room.open(check=TEST_COMMAND))


with tempfile.TemporaryDirectory() as folder:
    os.environ["MOOTHALL_HOME"] = f"{folder}/home"
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    Path(folder, "bills").mkdir()
    make_repository(Path(folder, "bills"), PROJECT)
    asyncio.run(main(Path(folder)))
