"""Parses a script with tree-sitter-bash, to learn if it is valid and which phrases are commands."""

from dataclasses import dataclass

import tree_sitter_bash
from tree_sitter import Language, Parser

from moothall_hostd.policy.shell.syntax import Phrase, Script

# tree-sitter takes quadratic time over long pipelines and runs of mistakes.
MAX_UNITS = 2000
_BASH = Language(tree_sitter_bash.language())
_ENDS_A_COMPOUND = (")", "}", "fi", "done", "esac", "((w))")
# A word directly under one of these is a name, a value or a pattern. Any other may be a command.
_NOT_RUN = {"for_statement", "case_statement", "case_item", "function_definition"}


@dataclass(frozen=True)
class Parsed:
    """A script's commands and function names, and why it is not valid if it is not."""

    commands: list[Phrase]
    functions: set[str]
    problem: str = ""


def parse(script: Script) -> Parsed:
    everything = [unit for unit in script if isinstance(unit, Phrase)]
    if len(script) > MAX_UNITS:
        return Parsed(everything, set(), "It has too many parts to follow.")
    if len(script) == len(everything):
        return Parsed(everything, set())
    source, phrases = _skeleton(script)
    tree = Parser(_BASH).parse(source)
    invalid = Parsed(everything, set(), "It cannot be parsed as a shell command.")
    if tree.root_node.has_error:
        return invalid
    functions = set()
    nodes = [tree.root_node]
    while nodes:
        node = nodes.pop()
        for child in node.named_children:
            if child.child_count:
                nodes.append(child)
            elif child.type == "word" and source[child.start_byte : child.end_byte] != b"w":
                # A stray `fi` or `}`, which tree-sitter takes for a program.
                return invalid
            elif node.type in _NOT_RUN:
                phrase = phrases.pop(child.start_byte, None)
                if phrase and node.type == "function_definition":
                    functions.add(phrase.name)
    return Parsed(list(phrases.values()), functions)


def _skeleton(script: Script) -> tuple[bytes, dict[int, Phrase]]:
    """The script with `w` for each phrase, and the phrases by where they start."""
    source, phrases = bytearray(), {}
    last: Phrase | str = ""
    for unit in script:
        if isinstance(unit, Phrase):
            if last in _ENDS_A_COMPOUND and not (unit.words or unit.assignments):
                source += b">"
            phrases[len(source)] = unit
            source += b"w "
        elif unit != "!":
            source += unit.encode() + b" "
        last = unit
    return bytes(source + b"\n"), phrases
