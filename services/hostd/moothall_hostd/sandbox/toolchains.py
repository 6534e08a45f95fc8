"""What programs need to read, outside the workspace, in order to run."""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from moothall_hostd.workspace.host_paths import (
    HostPaths,
    apple_developer_folder,
    children,
    exists,
    links_along,
    real,
)

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store"),
    *("/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm/transparent_hugepage"),
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes"),
    *("/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app"),
    *("/Library/Apple", "/Library/Preferences"),
    *("/var/db/timezone", "/var/db/xcode_select_link", "/var/select"),
    "/etc/resolv.conf",  # Often a link into /run.
)
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
# A `bin` on PATH may be another project's, so its parent is not opened whole.
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg")
# Unless it is a version manager, Go, a JDK or Homebrew.
_MARKS_A_TOOLCHAIN = ("shims", "pkg/tool", "jmods", "Cellar")
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?").fullmatch


def needed(host: HostPaths, environment: Mapping[str, str]) -> Iterator[Path]:
    yield from map(Path, _SYSTEM)
    if sys.platform == "darwin" and (developer := apple_developer_folder()):
        # Xcode may have any name, and its tools load frameworks from beside this folder.
        yield developer.parent if developer.name == "Developer" else developer
    # Under bubblewrap the launcher starts inside the sandbox, on our own interpreter.
    yield from (real(Path(sys.executable)), Path(sys.base_prefix, "lib"))
    yield Path(sys.base_prefix, sys.platlibdir)
    for name in _CERTIFICATES:
        yield from map(Path, host.trusted(environment.get(name, "")))
    if rustup := host.trusted(environment.get("RUSTUP_HOME", str(host.home / ".rustup"))):
        yield Path(rustup[0])

    search_path = environment.get("PATH", "")
    folders = {Path(each) for each in host.trusted(search_path)}
    for folder in list(folders):
        if real(folder) in (Path("/usr/bin"), Path("/usr/sbin")):
            continue
        # pipx, uv and npm install a program elsewhere, and put a link to it on PATH.
        for link in filter(os.path.islink, children(folder)):
            if os.access(link, os.X_OK) and link.is_file() and not host.steerable(link):
                yield link
                if real(link).parent.name == "bin":
                    folders.add(real(link).parent)
    for folder in folders:
        yield from _toolchain(host, folder)

    programs = [Path(each) for each in search_path.split(os.pathsep) if each.startswith("/")]
    programs += [folder / "bin" for folder in children(host.workspace)]
    for folder in {*folders, *programs}:
        if exists(folder.parent / "pyvenv.cfg"):
            yield from _interpreter(host, folder / "python")


def variables(host: HostPaths) -> dict[str, str]:
    """For toolchains that look for themselves under HOME, which is now the scratch folder."""
    found = {"RUSTUP_HOME": host.home / ".rustup", "PYTHONUSERBASE": host.home / ".local"}
    return {name: os.environ.get(name, str(path)) for name, path in found.items() if exists(path)}


def java_options(given: Mapping[str, str], properties: Mapping[str, object]) -> dict[str, str]:
    """The variable that adds these system properties. A JVM ignores HOME, TMPDIR and proxies."""
    options = shlex.join(f"-D{name}={value}" for name, value in properties.items())
    return {"JAVA_TOOL_OPTIONS": f"{given.get('JAVA_TOOL_OPTIONS', '')} {options}".lstrip()}


def _toolchain(host: HostPaths, folder: Path) -> Iterator[Path]:
    def is_personal(path: Path) -> bool:
        return any((home / ".local").is_relative_to(real(path)) for home in host.homes)

    if is_personal(folder):
        return
    yield folder
    if folder.name not in ("bin", "sbin", "shims"):
        return
    prefix = folder.parent
    if is_personal(prefix):
        parts = [prefix / "lib"]
    elif any(exists(prefix / mark) for mark in _MARKS_A_TOOLCHAIN):
        parts = [prefix]
    else:
        parts = [prefix / name for name in _BESIDE_BIN]
    yield from (part for part in parts if not host.steerable(part))


def _interpreter(host: HostPaths, link: Path) -> Iterator[Path]:
    """A command can point this link anywhere, so it counts only if it leads to a Python."""
    program = real(link)
    libraries = children(program.parent.parent / "lib")
    if (
        _PYTHON(program.name)
        and program.parent.name == "bin"
        and any(exists(library / "os.py") for library in libraries)
    ):
        yield link
        # Python finds its library by the name that the venv knows, which may be an alias.
        for folder in {program.parent, *(each.parent for each in links_along(link))}:
            if real(folder) == program.parent and not host.steerable(folder):
                yield from _toolchain(host, folder)
