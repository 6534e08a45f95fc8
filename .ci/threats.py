"""Checks that a security page's ids and the marked tests agree: threats.py PAGE TESTS [LIST].

With LIST, the page must also have each id of that file's tables.
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path


def ids_in(page: Path) -> set[str]:
    found = re.findall(r"(?m)^\|\s*([A-Z]+\d+)\s*\|", page.read_text(encoding="utf-8"))
    return set(found) or sys.exit(f"{page} has no ids.")


def marked(module: Path) -> Iterator[str]:
    """Only marks on tests that run. One in a comment, on a helper or beside a skip is none."""
    body = ast.parse(module.read_bytes()).body
    shared = [
        each.value
        for each in body
        if isinstance(each, ast.Assign) and ast.unparse(each.targets[0]) == "pytestmark"
    ]
    for each in body:
        if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef) and each.name[:4] == "test":
            marks = " ".join(map(ast.unparse, [*shared, *each.decorator_list]))
            if not re.search(r"mark\.(skip|xfail)\b", marks):
                yield from re.findall(r"mark\.threat\('(\w+)'\)", marks)


page, tests, *lists = map(Path, sys.argv[1:])
listed = ids_in(page)
tested = {name for module in tests.rglob("test_*.py") for name in marked(module)}
faults = [
    *(f"{name} is in {page}, and has no marked test." for name in sorted(listed - tested)),
    *(f"{name} marks a test, and is not in {page}." for name in sorted(tested - listed)),
    *(
        f"{name} is in {x}, and not in {page}."
        for x in lists
        for name in sorted(ids_in(x) - listed)
    ),
]
print(*faults or [f"{len(listed)} threats have a row and a marked test"], sep="\n")
sys.exit(bool(faults))
