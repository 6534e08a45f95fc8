import pytest
from playwright.async_api import expect

from support.models.scripted import call

pytestmark = pytest.mark.needs("chromium", "npm")


async def test_a_guest_unfolds_a_runs_diff_and_sees_it_undone(open_room, admit, workspace):
    (workspace / ".gitignore").write_text("*.log\n")
    (workspace / "old").write_text("moves\n")
    command = "echo '<b>hi</b>' > '<i>'; mv old new; echo x > run.log"
    room = await open_room(model=[[call("bash", command=command)], ["Done."]], mode="auto")
    tab = await admit(room)
    await room.host.run()
    changes = tab.page.locator(".changes")
    await changes.get_by_role("button", name="r1 changed <i>, new 2 files").click()
    for text in ("<b>hi</b>", "new (renamed from old)", "Undo cannot restore run.log (ignored)."):
        await expect(changes).to_contain_text(text)
    await room.host.call("run.undo")
    await expect(tab.page.locator(".note").last).to_contain_text("The host undid r1: <i>, new, old")
