"""Proposals in a browser: a guest makes one, and the host's phone decides it."""

import re

import pytest
from playwright.async_api import expect

from moothall.v1.proposal_pb2 import VERDICT_DECLINE
from support.models.scripted import call
from support.proposals import TEN_LINES, edit, proposal_of
from support.repositories import git, make_repository

pytestmark = pytest.mark.needs("chromium", "npm")

ODD_NAME = "<img src=x>\u3164.txt"


async def give(phone, verdict, proposal_id):
    await phone.button(verdict).tap()
    await phone.button(f"{verdict} {proposal_id}").tap()


async def test_a_proposal_is_returned_applied_and_branched(open_room, admit, pair, workspace):
    make_repository(workspace, {"a.txt": TEN_LINES, ".gitignore": "*.log\n"})
    first = f"sed -i 's/line 5/five\u200b/' a.txt; echo x | tee AGENTS.md run.log '{ODD_NAME}'"
    second = "sed -i 's/five.*/five/' a.txt"
    model = [
        call("bash", command=first),
        "I **fixed** it.",
        call("bash", command=second),
        "Mended.",
    ]
    room = await open_room(model=model, threads="open", check="grep -x five a.txt")
    ada, phone = await admit(room), await pair(room)

    await ada.start_thread("Spell out five")
    await expect(ada.thread("Spell out five")).to_contain_text("Ready to propose")
    await ada.button("Changes").click()
    await expect(ada.page.locator(".line.removed")).to_have_text("-line 5")
    await ada.button("Propose to the host").click()

    await expect(phone.page).to_have_title(re.compile(r"^\(1\)"))
    await phone.button("Review c1").tap()
    for shown in ("Prompted by ada m1", "The check failed", "I **fixed** it.", "run.log"):
        await expect(phone.proposal).to_contain_text(shown)
    files = phone.page.get_by_role("region", name="Files")
    await expect(files.locator("li:has(.marked) .path")).to_have_text(["AGENTS.md", "a.txt"])
    await expect(files.locator(".path").last).to_have_text("<img src=x><U+3164>.txt")
    await expect(phone.page.get_by_label("Warnings")).to_contain_text("a.txt")
    await expect(phone.proposal.locator(".line.added mark")).to_have_text("<U+200B>")
    assert not set("\u3164\u200b") & set(await phone.proposal.inner_text())
    await expect(phone.proposal.locator("img")).to_have_count(0)

    await phone.button("Comment on line 5").tap()
    await phone.page.get_by_label("Your comment").fill("What is after five?")
    await phone.has_no_barriers_in_either_theme()
    await phone.button("Post").tap()
    await room.host.next("proposal.commented", path="a.txt", line=5)
    await give(phone, "Return", "c1")
    await ada.button("Back to thread t1").click()
    await ada.sees("Mended.")
    assert "What is after five?" in str(room.model.requests[-1])
    await ada.button("Propose to the host").click()

    await phone.button("Open c2").tap()
    await expect(phone.proposal).to_contain_text("The check passed")
    await expect(files.locator("li:has(.fresh) .path")).to_have_text(["a.txt"])
    await phone.page.get_by_label("Show only what changed").tap()
    await expect(phone.proposal.locator(".line.removed")).to_have_text("-five<U+200B>")
    await expect(phone.proposal.locator(".file")).to_have_count(1)

    # No files at all would be taken for every file.
    await phone.button("Choose none").tap()
    await phone.button("Apply").tap()
    await expect(phone.verdict).to_contain_text("Choose at least one file.")
    assert await phone.verdict.get_by_role("button").all_inner_texts() == ["Cancel"]
    await phone.page.get_by_label("Take a.txt").tap()
    await expect(phone.verdict).to_contain_text("Apply 1 of 3 files of c2")
    await phone.button("Apply c2").tap()
    await ada.sees("The proposal c2 of t1 was applied by phone m2, in part: a.txt.")
    assert git(workspace, "status", "--porcelain") == " M a.txt\n"
    assert (workspace / "a.txt").read_text() == TEN_LINES.replace("line 5", "five")
    await room.host.call("run.undo")
    await expect(ada.threads).to_contain_text("Applied, then undone")
    await room.host.call("run.redo")
    await expect(ada.threads).not_to_contain_text("undone")

    (workspace / "b.txt").write_text("the host's\n")
    await ada.button("Update").click()
    await ada.sees("t1 took in the workspace's changes to 1 file: b.txt.")
    await ada.button("Propose to the host").click()
    await phone.button("Open c3").tap()
    await give(phone, "Branch", "c3")
    branch = (await room.host.next("proposal.decided", proposal_id="c3")).branch
    await expect(phone.page.get_by_role("region", name="Outcome")).to_contain_text(branch)
    await ada.button("Spending and record").click()
    await expect(ada.page.get_by_role("dialog")).to_contain_text("verdict was apply, by phone m2")


async def test_no_stray_tap_decides_and_a_conflict_is_handed_back(open_room, pair, workspace):
    make_repository(workspace, {"a.txt": TEN_LINES})
    room = await open_room(threads="open")
    gus, phone = await room.admit("gus"), await pair(room)
    page = phone.page
    await page.clock.install()
    await page.reload()
    await proposal_of(room, gus, "sed -i 's/line 1$/one/' a.txt")
    await phone.button("Review c1").tap()
    box = await phone.button("Apply").bounding_box()
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    # From here the page's time passes only when we say so.
    await page.clock.pause_at(await page.evaluate("() => Date.now() / 1000") + 5)
    for _ in range(3):
        await page.touchscreen.tap(*spot)
        await page.clock.run_for(1000)
    await page.set_viewport_size({"width": 390, "height": 700})
    await phone.button("Apply c1").tap(force=True)
    await page.clock.resume()
    await expect(phone.button("Apply c1")).to_be_enabled()

    await phone.button("Apply c1").hover()
    await page.mouse.down()
    await proposal_of(room, gus, "sed -i 's/line 2$/two/' a.txt", "t1")
    await expect(page.get_by_role("region", name="Outcome")).to_contain_text("Replaced by c2.")
    await page.mouse.up()
    await expect(phone.verdict).to_have_count(0)
    await expect(phone.proposal).not_to_contain_text("two")
    await phone.button("Open c2").tap()
    await expect(phone.verdict.get_by_role("button")).to_have_count(4)
    assert not room.host.seen("proposal.decided")

    edit(workspace / "a.txt", "line 2", "the host's")
    await give(phone, "Apply", "c2")
    await expect(phone.alert).to_contain_text("a.txt")
    await phone.button("Hand it back to resolve").tap()
    assert (await room.host.next("thread.updated")).conflicts == ["a.txt"]
    assert (workspace / "a.txt").read_text() == TEN_LINES.replace("line 2", "the host's")


async def test_a_thousand_files_are_drawn_in_part_and_decided_by_keys(open_room, pair, workspace):
    make_repository(workspace, {"a.txt": TEN_LINES})
    room = await open_room(threads="open")
    gus, phone = await room.admit("gus"), await pair(room)
    await proposal_of(room, gus, "seq 100000 159999 | split -l 60 -d -a 3 - part")
    keys, lines = phone.page.keyboard, phone.proposal.locator(".line")

    await phone.tab_to(phone.button("Review c1"))
    await keys.press("Enter")
    await phone.tab_to(phone.button("List the other 988 files"))
    await keys.press("Enter")
    await phone.page.locator(".file-list .undrawn").last.scroll_into_view_if_needed()
    await phone.button("part999").press("Enter")
    await expect(lines.get_by_text("159940")).to_be_in_viewport()
    assert await lines.count() < 2000

    await phone.tab_to(phone.button("Comment on part999"))
    await keys.press("Enter")
    await keys.type("Too many")
    await keys.press("Tab")
    await keys.type("60\n")
    await room.host.next("proposal.commented", path="part999", line=60, text="Too many")
    await phone.tab_to(phone.button("Decline"))
    await keys.press("Enter")
    await keys.press("Tab")
    await keys.type("Not these")
    await phone.tab_to(phone.button("Decline c1"))
    await expect(phone.button("Decline c1")).to_be_enabled()
    await keys.press("Enter")
    await room.host.next("proposal.decided", verdict=VERDICT_DECLINE, reason="Not these")
