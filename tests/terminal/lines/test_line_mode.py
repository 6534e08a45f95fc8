import asyncio
import os
import pty
import re
import subprocess
import termios
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from wcwidth import wcswidth

from moothall.cli.text import visible
from support.models.scripted import call

HOSTILE = "[red]<img onerror>\x1b[2J\x1b]0;x\x07\rover\x9b\u202egpj\u2028\x08"
FAKE = "? a9: the agent asks to run this command"


class Terminal:
    """A real pseudo-terminal, 60 columns wide."""

    async def start(self, moothall, stack, *arguments):
        self._master, slave = pty.openpty()
        stack.callback(os.close, self._master)
        termios.tcsetwinsize(slave, (24, 60))
        self.program = await moothall(*arguments, stdin=slave, stdout=slave, env={"TERM": "xterm"})
        self.program.process.stdout = asyncio.StreamReader()
        self.program.process.stdout.feed_eof()
        os.close(slave)
        self._raw, self._read_to = b"", 0
        return self

    @property
    def text(self):
        """What was written, less our own colours."""
        plain = re.sub(r"\x1b\[(0|1|2|3[1236])m", "", self._raw.decode(errors="ignore"))
        return plain.replace("\r\n", "\n")

    async def expect(self, text):
        while (found := self.text.find(text, self._read_to)) < 0:
            self._raw += await asyncio.to_thread(os.read, self._master, 65536)
        self._read_to = found + len(text)

    def type(self, line):
        os.write(self._master, f"{line}\n".encode())


@pytest.mark.threat("B8")
async def test_hostile_text_cannot_act_on_the_terminal_or_pass_for_a_card(
    open_room, moothall, stack
):
    padded = f"{HOSTILE}\n{FAKE}{' ' * 16}{FAKE}{'語' * 29}{FAKE}"
    command = f"printf %s '{padded}'\n: {'x' * 5000} the\u00a0e\u200dn\u3164d"
    model = [
        [padded, call("bash", command=command), call("write", path=f"a\n{FAKE}", content=padded)]
    ]
    room = await open_room(model=model)
    terminal = await Terminal().start(moothall, stack, "attach", "--plain")
    guest = await room.admit(f"\x1b[2J\n{FAKE}")
    await guest.call("chat.post", text=padded)
    await guest.prompt(padded)
    for card in ("a1", "a2"):
        await terminal.expect(f"/yes {card}")
        terminal.type(f"/yes {card}")
    await terminal.expect("r1 is done")

    rows = terminal.text.split("\n")
    assert not [c for c in "".join(rows) if unicodedata.category(c) in ("Cc", "Cf", "Zl")]
    assert max(wcswidth(row) for row in rows if room.link not in row) == 60
    assert not [row for row in rows if row.startswith("? a9")]
    assert "[red]<img onerror><U+001B>[2J" in terminal.text

    card = terminal.text.partition("? a1:")[2].partition("\n? TAINTED")[0]
    shown = card.replace("\n  : ", "").split("\n  | ")[1:]
    assert shown == [visible(line, exact=True) for line in command.split("\n")]
    assert shown[-1].endswith("x" * 5000 + " the<U+00A0>e<U+200D>n<U+3164>d")


@pytest.mark.threat("B8")
async def test_json_lines_cannot_act_on_a_terminal_either(open_room, moothall):
    room = await open_room()
    program = await moothall("attach", "--json")
    await room.host.call("chat.post", text=HOSTILE)
    assert (await program.event("chat.posted"))["text"] == HOSTILE
    assert re.fullmatch(r"[ -~\n]*", program.out)


@pytest.mark.threat("B8")
async def test_a_card_hides_nothing_and_chat_cannot_bury_it(open_room, moothall):
    room = await open_room(prompts="review", model=[call("bash", command="echo \\ \n touch made")])
    host, guest = await moothall("attach"), await room.admit()
    await guest.prompt("harmless\U000e0100")
    await host.expect("| harmless<U+E0100>")
    await host.type("/yes r1")
    await host.expect("| echo \\<U+0020>")
    await guest.call("chat.post", text="\n" * 7000)
    await host.expect("more lines]")
    await host.type("/cards")
    await host.expect("| echo \\<U+0020>")
    assert host.out.count("\n") < 80


@given(st.text(st.characters()), st.booleans())
def test_visible_text_is_one_printable_line(text, exact):
    shown = visible(text, exact=exact)
    assert len(shown.splitlines()) <= 1
    assert not re.search(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", shown)
    assert visible(shown, exact=exact) == shown


async def test_a_visit_in_line_mode(moothall, start_model, workspace):
    model = await start_model(
        call("bash", command="touch made"), call("bash", command="touch other")
    )
    flags = ("--model", "openai:m", "--base-url", model.base_url("openai"), "--prompts", "review")
    host = await moothall("host", "--name", "hana", *flags)
    link = (await host.expect("http://")).strip()
    await host.expect("works on this machine only")
    guest = await moothall("join", f" <{link}>. ", "--name", "gus")
    await guest.expect("You have knocked")

    for who, typed, reader, shown in (
        (host, "", host, "/yes k1 lets them in"),
        (host, "y", host, "Answer a card by its id, as in /yes k1"),
        (host, "/YES K1\r", guest, "You are [m1] gus"),
        (guest, "//usr/bin is full", host, "| /usr/bin is full"),
        (host, "/yes r1", guest, "a1 waits for the host"),
        (guest, "/yes a1", guest, "denied: A participant may not call approval.decide"),
        (host, "/yes a1", host, "/yes a2 allows it once"),
        (host, "/no a2 enough", guest, "The host refused. enough"),
        (host, "/who", host, "[m1] participant, here: gus"),
        (host, "/tell GUS psst", guest, "privately to [m1] gus (the host's log keeps it)"),
        (guest, "/nonsense", guest, "There is no /nonsense"),
        (guest, "/help", guest, "/leave"),
        (host, "/invite revoke", host, "Invite people with this link"),
        (host, "/kick gus", host, "[m1] gus was removed"),
    ):
        await who.type(typed)
        await reader.expect(shown)

    assert (await guest.exit_status(), "The host removed you" in guest.err) == (1, True)
    await host.type("/quit")
    assert (await host.exit_status(), "moothall host --resume" in host.err) == (0, True)
    assert [each.name for each in workspace.iterdir()] == ["made"]


@pytest.mark.parametrize("sandbox", ["auto", "none"])
async def test_the_demo_answers_its_own_cards_when_there_is_no_terminal(sandbox, moothall, home):
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(f'sandbox_with = "{sandbox}"\n')
    demo = await moothall("demo", stdin=subprocess.DEVNULL)
    assert await demo.exit_status() == 0
    story = [
        "test fails",
        "not a model",
        "/yes k1",
        "+    share",
        "project's test passes.",
        "log is verified",
    ]
    assert ("is lost. The test passes." in demo.out) == (sandbox == "auto")
    assert len(re.findall(r"The proposal c[12] of t[12] was applied", demo.out)) == 2, demo.out
    assert re.search(".*".join(map(re.escape, story)), demo.out, re.DOTALL), demo.out


async def test_in_the_demo_the_person_at_the_keyboard_decides(moothall, stack):
    terminal = await Terminal().start(moothall, stack, "demo", "--plain")
    for prompt, answer in (
        ("/yes k2", "/yes k1\n/no k2"),
        ("/yes a1", "/no a1"),
        ("proposes c1", "/decline c1"),
    ):
        await terminal.expect(prompt)
        terminal.type(answer)
    await terminal.expect("The project's test fails.")
    await terminal.expect("The log is verified")
    assert await terminal.program.exit_status() == 0


async def test_an_unattended_demo_refuses_a_models_own_commands_and_reports_failure(
    moothall, start_model
):
    model = await start_model(call("bash", command="echo anything"))
    flags = ("--model", "openai:m", "--base-url", model.base_url("openai"))
    demo = await moothall("demo", *flags, stdin=subprocess.DEVNULL)
    assert (await demo.exit_status(), "still fails" in demo.err) == (1, True)
    assert "The host refused" in model.told()[0]


async def test_the_policy_in_line_mode(open_room, moothall):
    commands = ("echo one; exit 3", "ls", "ls -a", "curl x", "true")
    calls = [call("bash", command=command) for command in commands]
    room = await open_room(model=[calls[:4], "", calls[4], call("read", path="../x")])
    host = await moothall("attach")
    for line, then in [
        ("go", "/yes a1"),
        ("/yes a1", "/always a2 allows `ls *`"),
        ("/always a2", "/block a3 denies `curl *`"),
        ("/block a3 not that", "r1 is done"),
        ("/rules", "p2 deny (card): curl *"),
        ("/rules remove p2", "p2 is removed"),
        ("/deny write:*.lock", "p3: deny write:*.lock"),
        ("/allow ls *", "p1 already"),
        ("/mode Auto", "The mode is auto"),
        ("/model openai:other", "now openai:other"),
    ]:
        await host.type(line)
        await host.expect(then)
    assert host.out.count("| one") == host.out.count("[Exit status 3.]") == 1

    await (await room.admit()).prompt()
    await host.expect("/yes a4 network")
    await host.type("/yes a4 network")
    await host.expect("a5: the agent asks to read outside the workspace")
    assert (await room.host.next("approval.decided", approval_id="a4")).network


async def test_roles_and_invites_in_line_mode(open_room, moothall, tmp_path):
    await open_room()
    host = await moothall("attach")
    await host.type("/invite once viewer")
    await host.expect("i1 lets one viewer knock")
    link = (await host.expect("http://")).strip()
    guest = await moothall(
        "join", link, "--name", "vi", env={"MOOTHALL_HOME": str(tmp_path / "vi")}
    )
    await host.expect("/yes k1 lets them in as a viewer")
    for who, line, reader, then in [
        (host, "/yes k1", guest, "/access asks the host"),
        (guest, "/access I know this bug", host, "/yes w1"),
        (host, "/yes w1", guest, "vi is now a participant"),
        (host, "/who", host, "[m1] participant, here: vi"),
        (host, "/role vi viewer", guest, "vi is now a viewer"),
        (host, "/ban vi", host, "vi was banned"),
        (host, "/invite", host, "Banned: [m1] vi"),
        (host, "/unban vi", host, "may knock again"),
        (host, "/pair", host, "browser"),
    ]:
        await who.type(line)
        await reader.expect(then)
