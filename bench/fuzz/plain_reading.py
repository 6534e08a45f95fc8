"""Two readings of a shell command that share no code with the rules. Neither runs it."""

import re
import shutil
import subprocess

# All that docs/reference/rules.md lets an allow rule cover, as one regular grammar.
_PIECE = re.compile(
    r"""(?P<bare>[^ \t\n|&;()<>\\'"`$*?]|\$(?![\w@*#?$!({\['"-]|\\\n))"""
    r"""|\\(?P<escaped>.|\Z)"""
    r"""|'(?P<single>[^']*)'"""
    r"""|\$'(?P<ansi>(?:[^'\\]|\\.)*)'"""
    r"""|\$?"(?P<double>(?:[^"\\`$]|\\.|\$(?![\w@*#?$!({\[-]|\\\n))*)\"""",
    re.DOTALL | re.ASCII,
)
_SPACE = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_REDIRECT = re.compile(r"(?:[012](?:\\\n)*)?(?:>>|>&|>\||<|>)|&>>?")
_EXPANDS = re.compile(r"\[.*\]|\{.*(?:,|\.\.).*\}", re.DOTALL)
_NOT_A_PROGRAM = re.compile(
    r"[A-Za-z_]\w*\+?=.*|[!{}]|\[\[|if|then|elif|else|fi|while|until|for|select|in|do|done|case"
    r"|esac|function",
    re.DOTALL | re.ASCII,
)
_ESCAPES = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_BASH = shutil.which("bash") or "/bin/bash"


def simple_command(text: str) -> list[str] | None:
    """Its words, if it is one simple command of literal words that redirects nothing of note."""
    words: list[str] = []
    at, began, ended = 0, False, False
    while (space := _SPACE.match(text, at)) and (at := space.end()) < len(text):
        if text[at] == "\n":
            at, ended = at + 1, began
            continue
        began, operator = True, ""
        if redirect := _REDIRECT.match(text, at):
            space = _SPACE.match(text, redirect.end())
            assert space
            operator, at = redirect[0].replace("\\\n", ""), space.end()
        word, unquoted, at = _word(text, at)
        if ended or not unquoted or _EXPANDS.search(unquoted):
            return None
        if operator:
            if word != "/dev/null" and (operator, word) != ("2>&", "1"):
                return None
        elif not words and _NOT_A_PROGRAM.fullmatch(unquoted):
            return None
        else:
            words.append(word)
    return words or None


def _word(text: str, at: int) -> tuple[str, str, int]:
    """The word; the same with `"` for each quoted piece; and where it ends."""
    word = unquoted = ""
    while piece := _PIECE.match(text, at):
        at, kind = piece.end(), piece.lastgroup or ""
        part = piece[kind]
        if piece[0] == "\\\n":
            continue
        if kind == "escaped":
            part = part or "\\"
        elif kind == "double":
            part = re.sub(r'\\([\\"`$\n])', lambda found: found[1].strip("\n"), part)
        elif kind == "ansi":
            part = re.sub(r"(?s)\\(?:x([0-9a-fA-F]{1,2})|([0-7]{1,3})|(.))", _unescaped, part)
        word, unquoted = word + part, unquoted + (part if kind == "bare" else '"')
    return word, unquoted, at


def _unescaped(found: re.Match[str]) -> str:
    if found[3]:
        return _ESCAPES.get(found[3], found[0])
    return chr(int(found[1], 16) if found[1] else int(found[2], 8))


def as_bash_prints_it(text: str) -> str | None:
    """Parsed by bash and written out anew, without comments, joined lines or `$'...'`.

    None if bash finds a mistake in it, or is too old to print.
    """
    done = subprocess.run(
        [_BASH, "--pretty-print", "-n", "/dev/stdin"],
        input=text.encode(errors="surrogateescape") + b"\n",
        env={"LC_ALL": "C"},
        capture_output=True,
        timeout=30,
    )
    return None if done.returncode or done.stderr else done.stdout.decode(errors="surrogateescape")
