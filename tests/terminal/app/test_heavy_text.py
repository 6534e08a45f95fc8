"""Text that is huge, deep or of doubtful width is all shown, and leaves the cards in reach."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moothall.cli.text import visible
from moothall_terminal.ui.app import entry_rows
from moothall_terminal.ui.rendering import prose, rows
from moothall_terminal.view.entries import ToolUse
from support.models.scripted import call

HEAVY = {
    "brackets": "[" * 30_000,
    "paragraph": "word **b** " * 3000,
    "sparse table": "|a" * 200 + "|\n" + "|-" * 200 + "|\n" + "x\n" * 3000,
    "quotes": "> " * 90 + "x\n" * 3000,
}


def frames(text):
    drawing = prose.Prose(78, seconds=0)
    drawn = [drawing.draw(text)]
    while drawing.is_behind:
        drawn.append(drawing.draw(text))
    return drawn


@pytest.mark.parametrize("kind", HEAVY)
def test_a_heavy_reply_is_drawn_over_several_frames(kind):
    first, *_, last = frames(f"{HEAVY[kind]}\n\nthe end")
    assert 0 < len(first) < len(last)
    assert last[-1].text == "the end"
    for each in "[xw":
        assert "".join(row.text for row in last).count(each) == HEAVY[kind].count(each)


def test_long_code_and_tables_keep_their_form_from_part_to_part():
    code = [f"x = {n}  # *n*" for n in range(900)]
    table = "|n|m|\n|-|-|\n" + "|some words|and more|\n" * 400
    shown = frames("\n".join(["```py", *code, "```", table]))[-1]
    assert [row.text for row in shown[:900]] == [f"  {line}" for line in code]
    assert [row.text for row in shown].count("some words  and more") == 400


@pytest.mark.threat("B8")
@pytest.mark.parametrize("mark", ["- ", "> ", "1. "])
def test_no_depth_of_nesting_hides_text(mark):
    for depth in range(110):
        assert "hidden" in "".join(row.text for row in frames(f"{mark * depth}hidden")[-1])


@pytest.mark.parametrize("language", sorted(prose._LANGUAGES))
def test_each_language_has_a_lexer(language):
    assert [row.text for row in frames(f"```{language}\nx = 1\n```")[-1]] == ["  x = 1"]


@pytest.mark.threat("B8")
@pytest.mark.parametrize(("odd", "cells"), [("\U0001f3fb", 2), ("\u093e", 1), ("\u1161", 1)])
def test_characters_of_doubtful_width_cannot_push_a_command_off_its_card(odd, cells):
    line = f"{odd * 200}; rm x"
    shown = rows.exactly(line, rows.PLAIN, 40, rows.INDENT, rows.INDENT)
    assert "".join(row.text[2:] for row in shown) == line
    assert all(len(row.text) + (cells - 1) * row.text.count(odd) <= 40 for row in shown)


@pytest.mark.threat("B8")
def test_marks_cannot_pile_up_or_deface_a_command():
    assert visible("e" + "\u0301" * 6) == "e" + "\u0301" * 4 + "<U+0301>" * 2
    assert visible("\u0338a;\u20dd नमस्ते", exact=True) == "<U+0338>a;<U+20DD> नमस्ते"
    assert all(len(row.text) <= 40 for row in rows.flow([("a\u200d" * 99, rows.PLAIN)], 40))


@given(st.text("a 語\u200d\ufe0f\u0301\u093e❤\U0001f3fb\t", max_size=40), st.integers(0, 20))
def test_any_mix_of_widths_can_be_cut_short(text, width):
    assert rows.row([(text, rows.PLAIN)], width).adjust_cell_length(width).text.count("…") <= 1


def test_a_huge_diff_or_output_says_how_much_is_left_out():
    use = ToolUse("write", "{}", diff="+\n" * 250_000, output="x" * 76_000 + "\nlast")
    assert "247,000 more lines" in entry_rows.draw(use, 80, unfolded=True)[3001].text
    sign, *_, last = entry_rows.draw(use, 80, unfolded=False)[1:]
    assert ("more lines" in sign.text, last.text) == (True, "  │ last")


async def test_a_huge_card_after_a_heavy_reply_can_be_read_and_answered(
    open_room, host_app, workspace
):
    content = "x\n" * 60_000 + "last\n"
    reply = f"{HEAVY['brackets']}\n\nthe end"
    room = await open_room(model=[[reply, call("write", path="big", content=content)]])
    host = await host_app()
    await room.host.prompt()
    await host.sees("the end", "more below")
    await host.press("shift+tab", "end")
    await host.sees("│ +last")
    await host.press("y", "enter")
    await host.sees("● done")
    assert (workspace / "big").read_text() == content
