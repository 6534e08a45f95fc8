"""Files that are not plain UTF-8, and names that are not stored as they are typed."""

import os
import unicodedata

import pytest

from support.models.scripted import call

TOKEN = "ghp_" + "Zq7Lm2Xv9Rt4" * 3


@pytest.fixture
def told(open_room):
    """Makes each call in a turn of its own, and gives the results."""

    async def run(*calls, **options):
        room = await open_room(mode="auto", model=list(calls), **options)
        await room.host.run()
        run.room = room
        return room.model.told()

    return run


def edit(old, new, path="f"):
    return call("edit", path=path, old=old, new=new)


@pytest.mark.parametrize(("text", "codec"), [("café", "cp1252"), ("喫茶店", "shift_jis")])
async def test_a_file_in_an_older_encoding_keeps_it(told, workspace, text, codec):
    (workspace / "f").write_bytes(f"# {text}\nx = 1\n".encode(codec))
    shown = f"# {text}".encode(codec).decode(errors="replace")
    *explained, changed = await told(
        call("read", path="f"),
        call("write", path="f", content=f"{shown}\nx = 2\n"),
        call("write", path="f", content="x = 2\n"),
        edit("x = 1", f"x = '{text}'"),
        edit(shown, "#"),
        call("grep", pattern=text),
        edit("x = 1", "x = 3"),
    )
    assert ["ot UTF-8" in each for each in explained] == [True] * 6
    assert changed == "Changed f."
    assert (workspace / "f").read_bytes() == f"# {text}\nx = 3\n".encode(codec)


async def test_an_edit_does_not_match_the_second_byte_of_a_character(told, workspace):
    # The second byte of 表 is a backslash.
    (workspace / "f").write_bytes("表n 1\n".encode("shift_jis"))
    refused, _ = await told(edit("\\n", "x"), edit(" 1", " 2"))
    assert "middle of a character" in refused
    assert (workspace / "f").read_bytes().decode("shift_jis") == "表n 2\n"


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
async def test_utf_16_is_text_and_stays_utf_16(told, workspace, codec):
    files = {"f": "café\r\nold\r\n", "g": f"old {TOKEN}\r\n", "AGENTS.md": "Use tabs.\r\n"}
    for name, text in files.items():
        (workspace / name).write_bytes(f"\ufeff{text}".encode(codec))
    read, found, secret, *_ = await told(
        call("read", path="f"),
        call("grep", pattern="café|Zq7"),
        call("read", path="g"),
        edit("old", "🙂\nedited"),
        call("write", path="f", content="café\n🙂\nwritten\n"),
        edit("old", "new", "g"),
    )
    assert (read, found) == ("café\nold", "f:1: café")
    assert secret.startswith("old [redacted:")
    assert (workspace / "f").read_bytes() == "\ufeffcafé\r\n🙂\r\nwritten\r\n".encode(codec)
    assert (workspace / "g").read_bytes() == f"\ufeffnew {TOKEN}\r\n".encode(codec)
    written = told.room.host.seen("tool.finished")[4]
    assert written.change.diff.endswith(" café\r\n 🙂\r\n-edited\r\n+written\r\n")
    assert "> Use tabs." in str(told.room.model.requests[0])


async def test_a_card_shows_a_change_to_utf_16_as_text(open_room, workspace):
    (workspace / "f").write_text("café\nold\n", encoding="utf-16")
    room = await open_room(model=[edit("old", "new")])
    await room.host.prompt()
    assert (await room.host.next("approval.requested")).diff.endswith("@@\n café\n-old\n+new\n")


async def test_large_utf_16_is_read_to_its_end_and_a_damaged_one_is_not_changed(told, workspace):
    (workspace / "big").write_text(("語🙂" * 300 + "\n") * 2500 + "the end\n", encoding="utf-16")
    (workspace / "f").write_bytes(damaged := "old\n".encode("utf-16") + b"x")
    last, whole, refused = await told(
        call("read", path="big", offset=2501),
        call("grep", pattern="\ufffd", path="big"),
        edit("old", "new"),
    )
    assert (last, whole) == ("the end", "[Nothing matches.]")
    assert "damaged" in refused
    assert (workspace / "f").read_bytes() == damaged


async def test_grep_names_the_files_that_it_did_not_search_whole(told, workspace):
    (workspace / "no-bom").write_text("needle", encoding="utf-16-le")
    (workspace / "wide").write_text("x " * 600_000 + "needle")
    (result,) = await told(call("grep", pattern="needle"))
    assert result.splitlines() == [
        "[No match in what could be searched.]",
        "[Not searched, as binary or UTF-16 with no BOM: no-bom.]",
        "[Only the first MiB of a long line was searched: wide.]",
    ]


async def test_a_search_names_a_folder_that_it_cannot_list(told, workspace, monkeypatch):
    def scandir(path, original=os.scandir):
        # Permissions would not stop a test that runs as root.
        if str(path).endswith("/locked"):
            raise PermissionError(13, "Permission denied", path)
        return original(path)

    (workspace / "locked").mkdir()
    monkeypatch.setattr(os, "scandir", scandir)
    results = await told(call("grep", pattern="x"), call("glob", pattern="*"))
    assert results == ["[No match in what could be searched.]\n[Could not be read: locked/.]"] * 2


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("café", unicodedata.normalize("NFD", "café")),
        (unicodedata.normalize("NFD", "café"), "café"),
        ("9.41 AM", "9.41\u202fAM"),
        ("Hana's", "Hana\u2019s"),
    ],
)
async def test_a_name_is_found_as_it_is_typed_and_gets_no_twin(told, workspace, typed, stored):
    (workspace / stored).mkdir()
    (workspace / stored / stored).write_text("old\n")
    path, real = f"{typed}/{typed}", f"{stored}/{stored}"
    results = await told(
        call("read", path=path),
        call("grep", pattern="old", path=typed),
        call("glob", pattern=f"{typed}/{typed}*"),
        call("glob", pattern="*", path=f"{workspace}/{typed}"),
        edit("old", "edited", path),
        call("write", path=path, content="new\n"),
        call("write", path=f"{typed}/more", content="x"),
    )
    assert results[:4] == ["old", f"{real}:1: old", real, real]
    assert (workspace / real).read_text() == "new\n"
    everything = {str(each.relative_to(workspace)) for each in workspace.rglob("*")}
    assert everything == {stored, real, f"{stored}/more"}


async def test_a_respelled_name_is_still_protected_and_an_unclear_one_is_refused(told, workspace):
    names = ["my\u00a0keys", "a\u00a0b", "a\u202fb"]
    for name in names:
        (workspace / name).write_text("hushed\n")
    protected, unclear = await told(
        call("read", path="my keys"), call("write", path="a b", content="x"), protect=["my keys"]
    )
    assert "is protected" in protected
    assert "Several names look like" in unclear
    assert sorted(each.name for each in workspace.iterdir()) == sorted(names)
