"""The commands and views: on the command line, in line mode and in a browser."""

import json

import pytest
from playwright.async_api import expect

from moothall_terminal.cli.main import app
from support.clients.browser import DESKTOP, chromium
from support.models.scripted import call
from support.skills import folder, manifest

ABOUT = "Forms <img src=x> \x1b[2J"


async def test_a_skill_from_the_command_line_shows_in_an_open_room(
    open_room, moothall, on_terminal, workspace, capsys
):
    folder(workspace, {"a/SKILL.md": manifest(description=ABOUT)})
    folder(workspace / "my skills", {f"{x}/SKILL.md": manifest(x) for x in ("one", "two")})
    room = await open_room(model=[call("skill_install", source="my skills", only=["two"])])
    await (await moothall("skill", "add", "a")).expect("Installed pdf: Forms <img src=x> <U+001B>")
    host = await on_terminal("attach", "--plain", NO_COLOR="1")
    await host.expect("opened app.*\n")
    host.type("/skill add 'my skills' --only one\n/skills\n")
    await host.expect(r"(?s)one \(1 file, from.*pdf \(1 file")
    host.type("/skill remove one\n")
    await host.expect("The skill one is removed")
    await room.host.prompt()
    await host.expect(r"(?s)install these files as a skill.*b/two/SKILL.md.*/yes a1")
    assert "\x1b[2J" not in host.text

    capsys.readouterr()
    app(["skill", "list", "--json"])
    assert json.loads(capsys.readouterr().out)["description"] == ABOUT
    app(["skill", "remove", "pdf"])
    assert not (await room.host.call("skill.list")).skills


@pytest.mark.needs("chromium", "npm")
async def test_a_viewer_in_a_browser_sees_the_skills(open_room, workspace):
    folder(workspace, {"a/SKILL.md": manifest(description=ABOUT)})
    room = await open_room(model=[call("skill_install", source="a")])
    async with chromium() as browser:
        tab = await browser.open(room.link, DESKTOP)
        await tab.knock("ada")
        knock = await room.host.next("join.requested")
        await room.host.call("join.decide", request_id=knock.request_id, allow=True, role="viewer")
        await tab.inside()
        skills = tab.page.locator(".skills")
        await skills.get_by_text("Skills").click()
        await expect(skills).to_contain_text("The host has added none")
        await room.host.call("skill.add", source="a")
        await expect(skills.locator("dd")).to_contain_text("Forms <img src=x>")
        await expect(tab.page.locator("main")).to_contain_text("The skill pdf is installed")
        assert await tab.barriers() == []
        await room.host.call("skill.remove", name="pdf")
        await expect(skills).to_contain_text("The host has added none")
        await room.host.prompt()
        await expect(tab.card).to_contain_text("asks to install these files as a skill")
        assert browser.faults == []
