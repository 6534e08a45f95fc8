"""`moothall policy check`, as a real process."""

import json

import pytest

from moothall.transport.envelope import MAX_ENVELOPE_BYTES


@pytest.fixture
def check(moothall):
    async def run(*arguments, given=b"", **options):
        program = await moothall("policy", "check", *arguments, **options)
        program.process.stdin.write(given)
        program.status = await program.quit()
        return program

    return run


def line(command, **rules):
    return json.dumps({"command": command, **rules}).encode()


def answers(program):
    assert (program.status, program.err) == (0, "")
    return [json.loads(each) for each in program.out.splitlines()]


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("touch made", "allow: The allow rule `touch *` matches it."),
        ("go vet", "allow: The allow rule `go *` matches it."),
        ("touch made && go clean", "deny: The deny rule `go clean *` matches it."),
        ("mkdir made", "ask: No allow rule matches it."),
    ],
)
async def test_it_prints_the_verdict_and_runs_nothing(check, workspace, command, printed):
    program = await check("--allow", "touch *", "--allow", "go *", "--deny", "go clean *", command)
    assert (program.status, program.out) == (0, printed + "\n")
    assert list(workspace.iterdir()) == []


async def test_a_variable_holds_one_rule_a_line(check):
    given = b"\n".join(map(line, ["go vet", "go clean -i", "go get x"]))
    variables = {"MOOTHALL_ALLOW": "go *", "MOOTHALL_DENY": "go clean *\r\n\r\ngo get *\n"}
    program = await check("--batch", given=given, env=variables)
    assert [each["decision"] for each in answers(program)] == ["allow", "deny", "deny"]


async def test_the_workspace_is_the_current_folder_unless_it_is_named(check, workspace, tmp_path):
    (tmp_path / "other").mkdir()
    arguments = ("--allow", "ls *", f"ls {workspace}/src")
    assert (await check(*arguments)).out.startswith("allow:")
    assert "outside the workspace" in (await check("--workspace", "../other", *arguments)).out


async def test_a_reason_cannot_act_on_the_terminal(check):
    program = await check("--allow", "ls *", "ls '/\x1b[2J\u202e'")
    assert "outside the workspace" in program.out
    assert program.out.removesuffix("\n").isprintable()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ((), "either one command"),
        (("--batch", "ls"), "either one command"),
        (("--deny", "go clean*", "ls"), "The rule `go clean*`"),
        (("--batch", "--allow", "ls | wc"), "The rule `ls | wc`"),
        (("--workspace", "missing", "ls"), "is not a folder"),
    ],
)
async def test_a_wrong_call_gives_advice_and_no_verdict(check, arguments, advice):
    program = await check(*arguments)
    assert (program.status, program.out) == (1, "")
    assert advice in program.err


async def test_a_batch_answers_each_line_before_it_gets_the_next(moothall):
    program = await moothall("policy", "check", "--batch", "--deny", "go get *")
    for sent, decision in [
        (line("go vet", allow=["go *"], deny=[], note="other fields are ignored"), "allow"),
        (line("go vet"), "ask"),
        (line("go vet", allow=["go *"], deny=["go vet"]), "deny"),
        (line("go get x", allow=["go *"], deny=["go vet"]), "deny"),
    ]:
        await program.type(sent)
        answer = await program.json_line(bool)
        assert (answer["decision"], "rule" in answer["reason"]) == (decision, True)
    assert await program.quit() == 0


async def test_a_batch_says_which_verdicts_are_built_in_or_opaque(check):
    given = b"\n".join(map(line, ["moothall attach", "$tool", "ls"]))
    got = answers(await check("--batch", given=given))
    assert [(each["decision"], each["built_in"], each["opaque"]) for each in got] == [
        ("deny", True, False),
        ("ask", False, True),
        ("ask", False, False),
    ]


async def test_a_bad_line_gets_an_error_in_its_place_and_the_batch_goes_on(check):
    bad = [
        (b"ls -l", "malformed", "not a JSON object"),
        (b'["ls"]', "malformed", "not a JSON object"),
        (b'{"command": "ls', "malformed", "not a JSON object"),
        (b'{"command": "caf\xe9"}', "malformed", "not a JSON object"),
        (b"[" * 100_000, "malformed", "not a JSON object"),
        (b"{}", "invalid", '"command" must be a string'),
        (line(["ls"]), "invalid", '"command" must be a string'),
        (line("ls", allow="ls"), "invalid", '"allow" must be a list of strings'),
        (line("ls", allow=["ls"], deny=[1]), "invalid", '"deny" must be a list of strings'),
        (line("ls", allow=["ls"], deny=["l*"]), "invalid", "The rule `l*`"),
        (line("ls", deny=["\ud800"]), "invalid", "holds a character"),
        (line("a" * 2 * MAX_ENVELOPE_BYTES), "restricted", "over 1 MiB"),
    ]
    good = line("ls", allow=["ls"])
    given = b"".join(b"%b\n%b\n" % (sent, good) for sent, _, _ in bad)
    got = answers(await check("--batch", given=given))
    assert [each["decision"] for each in got[1::2]] == ["allow"] * len(bad)
    for answer, (_, kind, advice) in zip(got[::2], bad, strict=True):
        assert (list(answer), answer["error"]["type"]) == (["error"], kind)
        assert advice in answer["error"]["message"]


async def test_a_batch_takes_a_bom_crlf_blank_lines_and_no_final_newline(check):
    given = '\ufeff{"command": "ls é"}\r\n\r\n \n{"command": "ls \\ud800/../.."}'
    program = await check("--batch", "--allow", "ls *", given=given.encode())
    assert [each["decision"] for each in answers(program)] == ["allow", "ask"]
