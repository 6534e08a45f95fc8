"""Red cards: one folder outside the workspace, for one call."""

import pytest

from moothall.v1 import events_pb2 as ev
from support.models.scripted import call

pytestmark = pytest.mark.threat("T3")


@pytest.fixture
def old(workspace):
    folder = workspace.with_name("app-old")
    folder.mkdir()
    (folder / "x").write_text("private words\n")
    (folder / ".env").write_text("private=hidden\n")
    (folder / "onward").symlink_to(workspace.with_name("third"))
    workspace.with_name("third").write_text("private too\n")
    (workspace / "link").symlink_to(folder / "x")
    return folder


async def test_nothing_outside_is_read_or_shown_without_a_yes(open_room, old):
    calls = [
        call("read", path="../app-old/x"),
        call("read", path="link"),
        call("grep", pattern="p", path=str(old)),
        call("glob", pattern="*", path="../app-old"),
        call("write", path="link", content="new"),
        call("edit", path="link", old="words", new="new"),
    ]
    model = [turn for each in calls for turn in (each, "")]
    room = await open_room(mode="auto", allow=["write:**"], model=model)
    for each in calls:
        await room.host.prompt()
        card = await room.host.answer("CHOICE_REJECT")
        await room.host.next("run.finished")
        assert (card.folder, card.folder_writable) == (str(old), each.tool in ("write", "edit"))
        assert card.path.startswith(str(old))
        assert str(old) in card.warnings[0]
        assert list(card.choices) == [ev.CHOICE_ONCE, ev.CHOICE_REJECT]
    assert "private" not in str(room.host.events)
    assert (old / "x").read_text() == "private words\n"


async def test_a_yes_opens_that_folder_once_and_not_its_secrets(open_room, old):
    search = call("grep", pattern="private", path="../app-old")
    edit = call("edit", path="../app-old/x", old="words", new="deeds")
    room = await open_room(model=[search, call("read", path="../app-old/.env"), edit, search])
    await (await room.admit()).prompt()
    for choice in ("CHOICE_ONCE", "CHOICE_ONCE", "CHOICE_REJECT"):
        await room.host.answer(choice)
    await room.host.next("run.finished")

    found, secret, _, again = room.model.told()
    assert found == f"{old}/x:1: private words"
    assert "protected" in secret
    assert (old / "x").read_text() == "private deeds\n"
    assert "refused" in again


async def test_an_opened_folder_does_not_open_moothalls_state_inside_it(open_room, old, home):
    room = await open_room(model=[call("glob", pattern="*", path=str(home.parent))])
    await room.host.prompt()
    await room.host.answer()
    listed = (await room.host.next("tool.finished")).output
    assert f"{old}/x" in listed
    assert str(home) not in listed


async def test_a_link_that_is_moved_after_the_card_gets_a_new_card(open_room, old, workspace):
    room = await open_room(model=[call("read", path="link")])
    await room.host.prompt()
    await room.host.next("approval.requested")
    (old / "y").write_text("other words")
    (workspace / "link").unlink()
    (workspace / "link").symlink_to(old / "y")
    await room.host.call("approval.decide", approval_id="a1", choice="CHOICE_ONCE")
    assert (await room.host.next("approval.requested")).path == str(old / "y")
    assert not room.host.seen("tool.started")
