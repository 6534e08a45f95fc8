"""`moothall rooms list`."""

import sqlite3
from contextlib import closing

from support.clients.hosts import about, finished, hosting, json_lines, prompt, using

SCRIPT = ("--model", "script:demo")


async def test_with_no_rooms_it_says_so_and_makes_nothing(moothall, home):
    assert await json_lines(moothall, "rooms", "list", "--json") == []
    assert "`moothall host` opens one" in (await finished(moothall, "rooms", "list")).err
    assert not home.exists()


async def test_each_room_is_listed_with_its_state_and_the_latest_first(
    moothall, start_model, workspace
):
    still_open = await hosting(moothall, *using(await start_model()))
    closed = await hosting(moothall, *SCRIPT)
    await closed.quit()
    killed = await hosting(moothall, *SCRIPT, command="hostd")
    killed.process.kill()
    await killed.exit_status()
    fork = (await finished(moothall, "rooms", "fork", closed.room)).out.strip()
    for text in ("the first", "the second"):
        await about(still_open, "run.finished", run_id=await prompt(still_open, text))

    listed = await json_lines(moothall, "rooms", "list", "--json")

    assert [(each["room"], each["state"], each["forked_from"]) for each in listed] == [
        (still_open.room, "open", ""),
        (fork, "closed", closed.room),
        (killed.room, "stopped", ""),
        (closed.room, "closed", ""),
    ]
    latest = listed[0]
    assert (latest["workspace"], latest["model"]) == (str(workspace), "openai:m")
    assert latest["first_prompt"] == "the first"
    assert latest["last_activity"][:19] == still_open.lines[-1]["at"][:19]
    rows = (await finished(moothall, "rooms", "list")).out.splitlines()
    assert (rows[1].split()[:2], rows[2]) == ([still_open.room, "open"], "  > the first")


async def test_a_damaged_room_does_not_hide_the_others(moothall, open_room, home):
    rooms = [await open_room() for _ in range(6)]
    for room in rooms:
        await room.host.run()
        await room.host.call("room.close")
        await room.task
    _, bad_json, no_log, not_sqlite, cut, later = (room.folder for room in rooms)
    (bad_json.path / "room.json").write_text("{")
    no_log.log.unlink()
    not_sqlite.log.write_bytes(b"junk" * 2000)
    for folder, script in (
        (cut, "DELETE FROM records WHERE seq = (SELECT max(seq) FROM records)"),
        (later, "PRAGMA user_version = 99"),
    ):
        with closing(sqlite3.connect(folder.log)) as db:
            db.executescript(script)
    (home / "rooms" / ".DS_Store").touch()
    (home / "rooms" / "odd\x1b[2J\udcff").mkdir()

    whole, *damaged = await json_lines(moothall, "rooms", "list", "--json")

    assert (whole["room"], whole["state"], whole["problem"]) == (rooms[0].ready.room, "closed", "")
    assert [(each["state"], bool(each["problem"])) for each in damaged] == [("damaged", True)] * 6
    shown = (await finished(moothall, "rooms", "list")).out
    assert ("Upgrade Moothall" in shown, "\x1b" in shown) == (True, False)


async def test_a_guests_prompt_stays_text_on_one_row(moothall, open_room):
    room = await open_room()
    await (await room.admit()).run("\x1b]0;title\x07\r\nfake  open\u202e " + "界" * 500)

    listing = await finished(moothall, "rooms", "list", env={"COLUMNS": "60"})

    _, _, row = listing.out.splitlines()
    assert row == "  > <U+001B>]0;title<U+0007> fake open<U+202E> 界界界界..."
