"""Parses a script with tree-sitter-bash, to learn if it is valid and which phrases are commands."""

import tree_sitter_bash
from tree_sitter import Language, Parser

from moothall_hostd.policy.shell.syntax import FoundCommands, Phrase, Script

# tree-sitter takes quadratic time over long pipelines and runs of mistakes.
MAX_UNITS = 2000
_INVALID = "It cannot be parsed as a shell command."
_BASH = Language(tree_sitter_bash.language())
_ENDS_A_COMPOUND = (")", "}", "fi", "done", "esac", "((w))")
# A word directly under one of these is a name, a value or a pattern. Any other may be a command.
_NOT_RUN = {"for_statement", "case_statement", "case_item", "function_definition"}


def commands_in(script: Script, found: FoundCommands) -> list[Phrase]:
    """Adds the script's functions to `found`. If it is not valid, any phrase may be a command."""
    everything = [unit for unit in script if isinstance(unit, Phrase)]

    def unclear(reason: str) -> list[Phrase]:
        found.unclear.append(reason)
        return everything

    if len(script) > MAX_UNITS:
        return unclear("It has too many parts to follow.")
    if len(script) == len(everything):
        return everything
    source, phrases = _skeleton(script)
    tree = Parser(_BASH).parse(source)
    if tree.root_node.has_error:
        return unclear(_INVALID)
    functions = set()
    nodes = [tree.root_node]
    while nodes:
        node = nodes.pop()
        for child in node.named_children:
            if child.child_count:
                nodes.append(child)
            elif child.type == "word" and source[child.start_byte : child.end_byte] != b"w":
                # A stray `fi` or `}`, which tree-sitter takes for a program.
                return unclear(_INVALID)
            elif node.type in _NOT_RUN:
                phrase = phrases.pop(child.start_byte, None)
                if phrase and node.type == "function_definition":
                    functions.add(phrase.name)
    found.functions |= functions
    return list(phrases.values())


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
