"""What git needs in a sandbox, and the files through which it would run code outside one."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from moothall_hostd.sandbox.view import Site, children, exists, links_along, real

_COPIED = r"^(user\.(name|email)|init\.defaultbranch|core\.(autocrlf|excludesfile))$"
_LEADS_ELSEWHERE = r"^(core\.hookspath|include(if\..*)?\.path)$"
_SECONDS = 5
_MAX_POINTER_BYTES = 4096


def copy_identity(site: Site, environment: Mapping[str, str], home: Path) -> None:
    """Only chosen settings are copied, as the host's own file may hold tokens."""
    settings = _global_settings(site, environment)
    ignored = settings.pop("core.excludesfile", "~/.config/git/ignore")
    lines = []
    for key, value in settings.items():
        section, name = key.split(".")
        quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        lines.append(f'[{section}]\n{name} = "{quoted}"\n')
    (home / ".gitconfig").write_bytes(os.fsencode("".join(lines)))
    source = site.home / ignored.removeprefix("~/")
    if not site.steerable(source):
        (home / ".config/git").mkdir(parents=True)
        with suppress(OSError):
            shutil.copyfile(source, home / ".config/git/ignore")


def _global_settings(site: Site, environment: Mapping[str, str]) -> dict[str, str]:
    listed = _config(site, environment, "--global", "--get-regexp", _COPIED)
    entries = (entry.partition("\n") for entry in listed)
    return {key: value for key, _, value in entries if value}


def _config(site: Site, environment: Mapping[str, str], *arguments: str) -> list[str]:
    git = site.program("git")
    if not git:
        return []
    names = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")
    try:
        listed = subprocess.run(
            [git, "config", "--includes", "--null", *arguments],
            cwd=site.workspace,
            env={name: environment[name] for name in names if name in environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return os.fsdecode(listed.stdout).split("\0")[:-1]


def linked_repository(workspace: Path) -> list[Path]:
    """The repository of a linked worktree. It must point back, as a command can forge `.git`."""
    own = real(workspace / _pointer(workspace / ".git").removeprefix("gitdir: "))
    points_back = real(own / _pointer(own / "gitdir")) == workspace / ".git"
    if points_back and own.parent.name == "worktrees" and not own.is_relative_to(workspace):
        return [own.parent.parent]
    return []


def _pointer(file: Path) -> str:
    with suppress(OSError):
        if file.is_file() and file.stat().st_size < _MAX_POINTER_BYTES:
            return os.fsdecode(file.read_bytes()).replace("\0", "").strip()
    return ""


def controls(workspace: Path) -> list[Path]:
    """The hooks and settings of the repository, its submodules and its worktrees."""
    top = workspace / ".git"
    if not _is_folder(top):
        return [top] if os.path.lexists(top) else []
    found = []
    for folder in _repositories(top):
        found += [folder / "hooks", folder / "config"]
        for each in (folder, *children(folder / "worktrees")):
            found += filter(os.path.lexists, (each / "config.worktree", each / "commondir"))
    return found


def _configured(site: Site) -> Iterator[Path]:
    """Hook folders and included settings in the workspace that git's settings name."""
    if not exists(site.workspace / ".git"):
        return
    listed = _config(site, os.environ, "--show-origin", "--path", "--get-regexp", _LEADS_ELSEWHERE)
    for origin, entry in zip(listed[::2], listed[1::2], strict=False):
        key, _, value = entry.partition("\n")
        source = site.workspace / origin.removeprefix("file:")
        path = (site.workspace if key == "core.hookspath" else source.parent) / value
        if value and site.steerable(path):
            yield path


def made_controls(site: Site) -> list[Path]:
    """What to make read-only. Missing `controls` are made empty, so a command cannot make them."""
    found = controls(site.workspace)
    for path in found:
        if not os.path.lexists(path):
            with suppress(OSError):
                path.mkdir() if path.name == "hooks" else path.touch(exist_ok=False)
    found += [path for path in _configured(site) if real(path) != site.workspace]
    return list(filter(exists, found))


def gaps(site: Site) -> Iterator[str]:
    """What making `made_controls` read-only does not hold."""
    workspace = site.workspace
    links = set(filter(os.path.islink, controls(workspace)))
    for path in _configured(site):
        links.update(link for link in links_along(path) if link.is_relative_to(workspace))
        if not exists(path) or real(path) == workspace:
            name = os.path.relpath(path, workspace)
            yield f"It can write {name}, where git looks for hooks or settings, and so run code."
    for link in sorted(links):
        yield f"It can replace the link {link.relative_to(workspace)}, and so have git run code."


@contextmanager
def without_redirection(workspace: Path) -> Iterator[None]:
    """Remove a new `commondir`, which sends git elsewhere for its hooks and settings."""
    top = workspace / ".git"
    pointers = [folder / "commondir" for folder in _repositories(top)] if _is_folder(top) else []
    absent = [path for path in pointers if not os.path.lexists(path)]
    try:
        yield
    finally:
        for path in absent:
            if real(path.parent) == path.parent:
                with suppress(OSError):
                    path.unlink()


def _repositories(top: Path) -> Iterator[Path]:
    ahead = [top]
    while ahead:
        folder = ahead.pop()
        if folder == top or (exists(folder / "config") and not _is_folder(folder / "config")):
            yield folder
            folder /= "modules"
        if _is_folder(folder):
            ahead += filter(_is_folder, children(folder))


def _is_folder(path: Path) -> bool:
    return exists(path) and path.is_dir() and not path.is_symlink()
