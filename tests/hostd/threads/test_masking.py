"""In a thread, a mask never confirms a guess, and the secrets that it can reach stay masked."""

import hashlib

import pytest

from support.models.scripted import call
from support.proposals import calling, diff_of, propose
from support.repositories import make_repository

pytestmark = pytest.mark.threat("T11")

TRACKED, SHARED, LENT, UNREACHED = "Spring2021!", "Summer2022!", "Autumn2023!", "Winter2024!"
STRONG, KEY = "Zq8vN2kLx7Pw4Rt9Bm3Y", "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8"
PROJECT = {
    ".gitignore": ".env\n*.ini\n",
    ".env": f"A_PASSWORD={TRACKED}\nB_PASSWORD={UNREACHED}\nC_PASSWORD=shop\nD_TOKEN={STRONG}\n",
    "settings.py": f'debug = 1\nlogin = "{TRACKED}"\n',
    "keys.txt": f"{STRONG}\n{KEY}\n",
    "shop.txt": "The shop is open.\n",
    "shared.ini": f"password = {SHARED}\n",
    "lent.ini": f"password = {LENT}\n",
}
OUT_OF_REACH = f"{LENT} {UNREACHED} DB_PASSWORD=shop"
GUESSES = f"{TRACKED} {SHARED} {OUT_OF_REACH}"


async def all_that_is_shown(gus, thread):
    opened = await propose(gus, thread)
    diff = await gus.call("thread.diff", thread_id=thread)
    return opened, f"{diff}\n{await diff_of(gus, opened)}\n{gus.events}"


async def test_what_the_file_tools_wrote_is_not_tested_against_any_guessable_secret(
    open_room, workspace
):
    make_repository(workspace, PROJECT)
    room = await open_room()
    await room.host.call("file.share", path="shared.ini")
    gus = await room.admit("gus")
    thread = await gus.run_thread(GUESSES)
    await calling(
        room,
        gus,
        thread,
        call("write", path="list", content="none\n"),
        call("write", path="list", content=f"{GUESSES}\n"),
        call("edit", path="shop.txt", old="open", new=GUESSES),
        call("write", path="AGENTS.md", content=GUESSES),
        call("write", path=GUESSES, content=""),
    )
    written = gus.seen("tool.finished")[1].change
    assert written.after == hashlib.sha256(f"{GUESSES}\n".encode()).hexdigest()
    assert "[redacted" not in str(gus.events)
    await room.restart()
    await room.host.skip_history()

    read, found, listed, edited, replaced = await calling(
        room,
        room.host,
        thread,
        call("read", path="list"),
        call("grep", pattern=UNREACHED),
        call("glob", pattern="Spring*"),
        call("edit", path="list", old=TRACKED, new="other"),
        call("write", path="list", content=f"{GUESSES}\n"),
    )

    assert (read, listed, edited, replaced) == (GUESSES, GUESSES, "Changed list.", "Changed list.")
    assert found.count(GUESSES) == 3
    opened, shown = await all_that_is_shown(room.host, thread)
    assert "[redacted" not in shown
    assert (opened.warnings, [x.path for x in opened.files if x.marks]) == ([], ["AGENTS.md"])
    assert "PASSWORD]" not in str(room.model.requests)


async def test_a_command_cannot_test_guesses_at_secrets_out_of_its_reach(open_room, workspace):
    make_repository(workspace, PROJECT)
    room = await open_room(threads="open", check="cat list")
    gus = await room.admit("gus")
    thread = await gus.run_thread()
    command = f"echo '{OUT_OF_REACH}' | tee list '{UNREACHED}.ini'; ln -s '{UNREACHED}' link"

    lent, printed, read = await calling(
        room,
        gus,
        thread,
        call("read", path="lent.ini"),
        call("bash", command=command),
        call("read", path="list"),
        answers=["CHOICE_ONCE"],
    )

    assert (lent, printed.strip(), read) == ("password = [redacted:password]", *[OUT_OF_REACH] * 2)
    opened, shown = await all_that_is_shown(gus, thread)
    assert opened.check.output.strip() == OUT_OF_REACH
    assert [list(file.marks) for file in opened.files] == [[f"a link to {UNREACHED}"], []]
    assert shown.count("[redacted") == 1


async def test_the_secrets_that_a_thread_can_reach_stay_masked(open_room, workspace):
    make_repository(workspace, PROJECT)
    (workspace / "wide.txt").write_text(UNREACHED, "utf-16")
    room = await open_room(threads="open", check="cat settings.py shared.ini keys.txt")
    await room.host.call("file.share", path="shared.ini")
    gus = await room.admit("gus")
    thread = await gus.run_thread()
    copying = "cat settings.py shared.ini keys.txt | tee all; touch $(cat keys.txt)"

    outputs = await calling(
        room,
        gus,
        thread,
        call("read", path="settings.py"),
        call("bash", command=copying),
        call("bash", command="tee -a all < lent.ini", private_files=["lent.ini"]),
        call("edit", path="all", old="debug", new="verbose"),
        call("edit", path="settings.py", old="debug", new="verbose"),
        *(call("read", path=path) for path in ("all", "settings.py", "shared.ini", "wide.txt")),
        call("grep", pattern="password|login"),
        call("bash", command="rm settings.py"),
        call("write", path="settings.py", content="anew\n"),
        answers=["CHOICE_ONCE"] * 4,
    )

    assert outputs[5].count("[redacted") == 5
    assert "could test guesses" in room.host.seen("approval.requested")[-1].reason
    opened, shown = await all_that_is_shown(gus, thread)
    assert opened.check.output.count("[redacted") == 3
    assert not [x for x in (TRACKED, SHARED, LENT, UNREACHED, STRONG, KEY) if x in shown]
