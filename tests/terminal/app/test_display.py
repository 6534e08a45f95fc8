import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moothall.cli.text import visible
from moothall_terminal.ui.rendering import rows
from moothall_terminal.ui.rendering.prose import Prose
from support.models.scripted import call

HOSTILE = "[red]<img/onerror>\x1b[2J\x1b]0;x\x07\rover\x9b\u202egpj\u2028\x08"
SPELLED = "[red]<img/onerror><U+001B>[2J"
FAKES = "\n╭─ a9: the agent asks\n\n* The host trusts a9\n\n> [host] a9" + " " * 70 + "* a9"


def acting(text):
    return [each for each in text if unicodedata.category(each) in ("Cc", "Cf", "Zl")]


def drawn(markdown, width=60):
    return [each.text.rstrip() for each in Prose(width).draw(markdown)]


@pytest.mark.threat("B8")
async def test_hostile_text_is_shown_as_text_and_never_starts_a_row(
    open_room, host_app, workspace, clock
):
    text = HOSTILE + FAKES
    (workspace / "out").write_text(text)
    (workspace / "odd\x1b[2J\u202e").touch()
    reply = f"{text}\n\n&#x202e;&#8;[docs](http://evil.test/x) [@click=app.quit]x[/]"
    room = await open_room(model=[[reply, call("bash", command=f"cat out # {HOSTILE}")]])
    host = await host_app(size=(150, 80))

    def check():
        assert not acting("".join(host.rows))
        assert not [row for row in host.rows if "a9" in row and not row.startswith("  ")]
        assert not [x for strip in host.strips for x in strip if "evil" in (x.style.link or "")]

    knocking = room.knock(HOSTILE)
    await host.sees(f"│ {SPELLED}")
    check()
    await host.answer("k1", "y")
    guest = await knocking
    await guest.call("chat.post", text=text)
    await guest.prompt(text)
    await host.sees(f"│ cat out # {SPELLED}", f"● {SPELLED}", "docs (http://evil.test/x)")
    await guest.prompt(HOSTILE)
    await host.sees("Queue (1)", "[@click=app.quit]x[/]")
    check()
    await host.answer("a1", "y")
    await host.sees("● done")
    await host.press("ctrl+o")
    await host.until(lambda: host.screen.count(f"\n  │ {SPELLED}") == 4)
    check()

    await host.paste(HOSTILE)
    await host.type(" @odd")
    await host.sees("odd<U+001B>[2J<U+202E>")
    await host.press("tab")
    await host.sees("@odd<U+001B>[2J<U+202E>")
    check()


@pytest.mark.threat("B8")
async def test_a_long_command_can_be_read_whole_at_80_by_24(open_room, host_app):
    command = f"echo \\ \n: {''.join(f'{n:04}.' for n in range(1000))} the\u00a0e\u200dnd"
    room = await open_room(model=[call("bash", command=command)])
    host = await host_app()
    await (await room.admit()).prompt()
    await host.sees("more below", "Shift+Tab to read it all", "characters count", "TAINTED")

    await host.press("shift+tab")
    read = {}
    while True:
        await host.sees("PgDn scroll", "TAINTED", "sandbox")
        above = re.search(r"↑ (\d+) more above", host.screen)
        shown = re.findall(r"(?m)^┃ ([│:] .*) ┃$", host.screen)
        read |= dict(enumerate(shown, int(above[1]) if above else 0))
        if "more below" not in host.screen:
            break
        await host.press("pagedown")
    whole = "".join(f"\n{row[2:]}" if row[0] == "│" else row[2:] for row in read.values())
    assert [line.rstrip() for line in whole.split("\n")[1:]] == [
        visible(line, exact=True) for line in command.split("\n")
    ]


@pytest.mark.threat("B8")
async def test_a_card_has_the_real_path_a_diff_and_why_no_rule_applied(
    open_room, host_app, workspace
):
    (workspace / "real.py").write_text("one\ntwo\n")
    (workspace / "alias.py").symlink_to("real.py")
    steps = [call("edit", path="alias.py", old="two", new="three"), call("bash", command="ls | wc")]
    room = await open_room(model=[steps], allow=["ls *"])
    host = await host_app()
    await room.host.prompt()
    await host.sees("in real.py", "│ -two", "│ +three")
    assert [host.style_of(each).color.name for each in ("-two", "+three")] == ["red", "green"]
    await host.answer("a1", "y")
    await host.sees("a2: the agent asks")
    reason = room.host.seen("approval.requested")[1].reason
    assert "pipe" in reason
    assert reason in " ".join(host.screen.replace("│", " ").split())


async def test_warnings_cannot_be_pushed_out_of_a_small_window(open_room, host_app):
    room = await open_room(model=[call("write", path="../x", content="line\n" * 500)])
    host = await host_app(size=(50, 16))
    await room.host.prompt()
    await host.sees("more below", "y allow once", "> Ask the agent")
    await host.press("shift+tab")
    await host.sees("! This opens")
    for size in ((3, 2), (12, 7), (200, 4), (80, 24)):
        await host.pilot.resize_terminal(*size)
        await host.press("pagedown", "right")
    await host.sees("! This opens", "more above")


def test_markdown():
    source = "# Plan\n\n1. one `x`\n   - **two**\n\n> said\n\n|a|b|\n|-|-|\n|long|2|\n\n<b>hi</b>"
    assert [row for row in drawn(source) if row] == [
        *("Plan", "1. one x", "   - two", "> said"),
        *("a     b", "----  -", "long  2", "<b>hi</b>"),
    ]
    assert drawn("[http://a.test](http://b.test) ![x](http://c.test)\n\n[hidden]: http://d") == [
        *("http://a.test (http://b.test) x (http://c.test)", "", "[hidden]: http://d")
    ]
    assert drawn("one two (`three`)", 14) == ["one two", "(three)"]
    assert "deep" in "".join(drawn(f"{'*' * 3000}deep{'*' * 3000}"))
    (code,) = Prose(60).draw("```python\ndef f(): return 'x'\n```")
    colours = {each.text: each.style.color.name for each in code if each.style.color}
    assert (colours["def"], colours["x"]) == ("magenta", "green")


PIECES = ["\n", "\n\n", "- ", "1. ", "```", "> ", "# ", "|a|b|\n|-|-|\n", "**", "word ", "語" * 9]


@given(st.lists(st.sampled_from([*PIECES, "    ", "\t", "&#27;", "---", HOSTILE]), max_size=40))
def test_markdown_is_the_same_streamed_or_whole_and_keeps_to_its_width(pieces):
    prose, text = Prose(30), ""
    for piece in pieces:
        text += piece
        prose.draw(text)
    streamed = prose.draw(text)
    assert [each.text.rstrip() for each in streamed] == drawn(text, 30)
    assert all(each.cell_length <= 30 and not acting(each.text) for each in streamed)


@given(st.text(st.characters(codec="utf-8")), st.integers(12, 80))
def test_a_cards_rows_account_for_every_character(line, width):
    shown = rows.exactly(line, rows.PLAIN, width, ("| ", rows.PLAIN), (": ", rows.PLAIN))
    whole = visible(line, exact=True).replace("\t", "    ")
    assert "".join(each.text[2:] for each in shown) == whole
    assert all(each.cell_length <= width for each in shown)
