"""Leads editable installs to a copy, in Pythons outside the workspace such as Poetry's or conda's.

Their files cannot be rewritten, so what they would add to Python's path is put in PYTHONPATH.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from moothall_hostd.sandbox.redirect import Redirect
from moothall_hostd.sandbox.view import Access, View

_SITES = ("lib/python*/*-packages", "versions/*/lib/python*/site-packages")


def python_path(view: View, redirect: Redirect, search_path: str) -> list[str]:
    """The folders to add. Setuptools' finder modules are rewritten into one of them."""
    finders, folders = view.scratch / "finders", list[str]()
    for site in _sites(view, search_path):
        for file in (*site.glob("*.pth"), *site.glob("__editable__*finder.py")):
            with suppress(OSError):
                if view.access(file.resolve()) is not Access.READ:
                    continue
                content = file.read_bytes()
                if file.suffix == ".pth":
                    paths = map(Path, os.fsdecode(content).splitlines())
                    folders += (
                        redirect.text(str(x)) for x in paths if x.is_relative_to(redirect.old)
                    )
                elif (changed := redirect.file(content)) != content:
                    finders.mkdir(exist_ok=True)
                    (finders / file.name).write_bytes(changed)
                    folders.append(str(finders))
    return list(dict.fromkeys(folders))


def _sites(view: View, search_path: str) -> Iterator[Path]:
    programs = [Path(folder) for folder in view.host.trusted(search_path)]
    prefixes = [
        *(folder.parent for folder in programs),
        *view.host.readable,
        view.host.home / ".local",
    ]
    for prefix in dict.fromkeys(prefixes):
        for pattern in _SITES:
            with suppress(OSError):
                yield from prefix.glob(pattern)
