"""`moothall policy check`."""

import asyncio
from dataclasses import asdict, dataclass
from pathlib import Path

from moothall.envelope import Envelope, error_json
from moothall.errors import Invalid, Malformed, MoothallError, Restricted
from moothall_hostd.rules import Judgement, Rule, judge_command, parse_rule
from moothall_terminal import stdin
from moothall_terminal.json_mode import write_line
from moothall_terminal.text import visible

_ADVICE = 'Send one object a line, such as {"allow":["ls *"],"deny":[],"command":"ls -l"}'


@dataclass(frozen=True)
class _Flags:
    allow: list[Rule]
    deny: list[Rule]
    root: str


def check(
    command: str | None, allow: list[str], deny: list[str], workspace: Path | None, *, batch: bool
) -> None:
    if batch == (command is not None):
        raise Invalid("Give either one command, in quotes, or --batch.")
    root = (workspace or Path()).resolve()
    if not root.is_dir():
        raise Invalid(f"The workspace {root} is not a folder. Correct --workspace.")
    flags = _Flags([*map(parse_rule, allow)], [*map(parse_rule, deny)], str(root))
    if command is None:
        asyncio.run(_batch(flags))
    else:
        judgement = judge_command(command, flags.allow, flags.deny, root=flags.root)
        print(f"{judgement.decision}: {visible(judgement.reason)}")


async def _batch(flags: _Flags) -> None:
    async for line in stdin.lines():
        if not line.decode("utf-8-sig", errors="replace").strip():
            continue
        try:
            write_line(asdict(_judge_line(line, flags)))
        except MoothallError as error:
            write_line({"error": error_json(None, error)["error"]})


def _judge_line(line: bytes, flags: _Flags) -> Judgement:
    try:
        fields = Envelope.parse(line).fields
    except Malformed:
        raise Malformed(f"This is not a JSON object. {_ADVICE}") from None
    except Restricted:
        raise Restricted("This line is over 1 MiB. Send less.", reason="too_large") from None

    def rules(name: str) -> list[Rule]:
        texts = fields.get(name, [])
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise Invalid(f'"{name}" must be a list of strings. {_ADVICE}')
        return [parse_rule(text) for text in texts]

    if not isinstance(command := fields.get("command"), str):
        raise Invalid(f'"command" must be a string. {_ADVICE}')
    allow, deny = flags.allow + rules("allow"), flags.deny + rules("deny")
    return judge_command(command, allow, deny, root=flags.root)
