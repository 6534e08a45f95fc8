"""Readies a copy's packages for a package manager: links to the workspace's become real files.

It runs inside the sandbox, alone, on the standard library. Arguments: the workspace, the copy,
and then either nothing, or a package manager and its arguments, to run afterwards.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

LAYER_FILE = "00-moothall-workspace.pth"
"""It adds the workspace's site-packages to Python's path. Its name sorts before the others."""
# Given links, these would install everything again, or write the links into the lock file.
PACKAGE_MANAGERS = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "node_modules"),
    **dict.fromkeys(("composer", "bundle"), "vendor"),
}
_CHANGES_PACKAGES = {
    *("install", "i", "add", "require", "update", "up", "upgrade", "uninstall", "remove", "rm"),
    *("un", "dedupe", "prune", "rebuild", "link", "audit"),
}
_STORE_LINE = re.compile(r'^(\s*"?storeDir"?: ).*?(,?)$', re.MULTILINE)


def replace_links(workspace: Path, copy: Path, only_in: str = "") -> None:
    """`only_in` is the name of the folders whose links are replaced. By default, all are."""
    for folder, folders, files in os.walk(copy):
        here = Path(folder)
        relative = here.relative_to(copy)
        if only_in and only_in not in relative.parts:
            continue
        for name in (*folders, *files):
            link, original = here / name, workspace / relative / name
            if link.is_symlink() and link.readlink() == original:
                spare = link.with_name(f".{name}.copying")
                shutil.rmtree(spare, ignore_errors=True)
                _copy(original, spare)
                link.unlink()
                spare.rename(link)
        if LAYER_FILE in files:
            _take_packages(workspace / relative, here)


def _take_packages(source: Path, target: Path) -> None:
    """Copies those that the copy has not installed for itself."""

    def package(path: Path) -> str:
        return path.name.partition("-")[0].lower() if path.suffix == ".dist-info" else path.name

    own = set(map(package, target.iterdir()))
    for entry in source.iterdir():
        if package(entry) not in own:
            _copy(entry, target / entry.name)
    (target / LAYER_FILE).unlink()


def _copy(source: Path, target: Path) -> None:
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True, ignore=_unreadable)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def _unreadable(folder: str, names: list[str]) -> list[str]:
    """The files that the sandbox hides. It does not tell `access`, so each is opened."""
    closed = []
    for name in names:
        try:
            os.close(os.open(Path(folder, name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK))
        except PermissionError:
            closed.append(name)
        except OSError:
            continue
    return closed


def _use_own_store(pnpm: str) -> None:
    """pnpm refuses to add to packages that came from another store, as the host's did."""
    asked = subprocess.run([pnpm, "store", "path"], capture_output=True, text=True)
    store = json.dumps(asked.stdout.strip())
    for folder in (Path.cwd(), *Path.cwd().parents) if asked.returncode == 0 else ():
        record = folder / "node_modules/.modules.yaml"
        with suppress(OSError):
            text = _STORE_LINE.sub(lambda line: line[1] + store + line[2], record.read_text())
            record.write_text(text)


def _main(workspace: str, copy: str, *command: str) -> None:
    if not command:
        replace_links(Path(workspace), Path(copy))
        return
    program, *arguments = command
    name = Path(program).name
    words = [word for word in arguments if not word.startswith("-")]
    is_script = "run" in words or "exec" in words
    if (_CHANGES_PACKAGES.intersection(words) and not is_script) or (name == "yarn" and not words):
        if workspace != copy:
            replace_links(Path(workspace), Path(copy), PACKAGE_MANAGERS[name])
        if name == "pnpm":
            _use_own_store(program)
    os.execv(program, command)


if __name__ == "__main__":
    _main(*sys.argv[1:])
