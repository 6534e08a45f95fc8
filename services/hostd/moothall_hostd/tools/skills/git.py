"""Reads a git repository's files from its objects.

Nothing is checked out, so no hook, filter or submodule has a chance to run.
"""

import asyncio
import os
import re
import shutil
import signal
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from moothall.clock import Clock
from moothall.errors import Invalid, Restricted
from moothall_hostd.spawning import uninterrupted
from moothall_hostd.tools.skills.fetched_files import MAX_BYTES, FetchedFiles, too_large
from moothall_hostd.tools.skills.manifest import is_manifest
from moothall_hostd.workspace.walk import files_in

SECONDS = 120
_MAX_CLONE_BYTES = 256 << 20
_LOOKS_LIKE = re.compile(r"[\w+.-]+(://|::)|[\w.-]+@[\w.-]+:")
_HOST = r"(?P<host>\w[\w.-]*|\[[\da-fA-F:]+\])"
_PATH = r"[\w.~%+@/-]+"
_FORMS = (
    re.compile(rf"(?:(?:https?|git)://|ssh://(?:\w[\w.-]*@)?){_HOST}(?::\d+)?/{_PATH}", re.ASCII),
    re.compile(rf"\w[\w.-]*@{_HOST}:(?!-){_PATH}", re.ASCII),
    re.compile(rf"file://(?P<host>)/{_PATH}", re.ASCII),
)
# The address of a folder's page on GitHub or GitLab, which is what people copy.
_PAGE = re.compile(r"(https?://[^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/([^/]+)/?(.*)")
_REF = re.compile(r"(\w[\w./+-]*)?", re.ASCII)
_HOSTS_OWN = ("GIT_SSH", "GIT_SSL", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_UNASKED = {
    "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}


@dataclass(frozen=True)
class Remote:
    """A git repository to fetch skills from, with the branch and folder to look in."""

    url: str
    host: str
    """Empty for a repository on this machine."""
    ref: str
    folder: PurePosixPath

    @staticmethod
    def parse(source: str) -> "Remote | None":
        """None for a path."""
        if not _LOOKS_LIKE.match(source):
            return None
        url, _, ref = source.partition("#")
        folder = PurePosixPath()
        if page := _PAGE.fullmatch(url):
            url, ref, folder = page[1], page[2], PurePosixPath(unquote(page[3]))
        found = next(filter(None, (form.fullmatch(url) for form in _FORMS)), None)
        if not (found and _REF.fullmatch(ref)):
            raise Invalid(
                "Give a git URL such as https://HOST/PATH or git@HOST:PATH, with #BRANCH or #TAG "
                "if need be. It cannot hold a password: git's credential helper supplies that."
            )
        folder = folder.parent if is_manifest(folder.name) else folder
        return Remote(url, found["host"], ref, folder)


async def fetch(remote: Remote, clock: Clock, search_path: str) -> FetchedFiles:
    """git, and the ssh and helpers that it starts, are looked for on `search_path` alone."""
    with tempfile.TemporaryDirectory(prefix="moothall-skill-") as scratch:
        git = _Git(Path(scratch), clock, search_path)
        branch = [f"--branch={remote.ref}"] if remote.ref else []
        options = ["--quiet", "--bare", "--depth=1", "--no-tags", "--template=", *branch]
        await git.run("clone", *options, "--", remote.url, "clone")
        listing = await git.run("--git-dir=clone", "ls-tree", "-r", "-l", "-z", "HEAD")
        name = remote.folder.name or PurePosixPath(remote.url.rpartition(":")[2]).stem
        fetched = FetchedFiles(name)
        wanted = await asyncio.to_thread(_choose, listing, remote.folder, fetched)
        asked = "".join(f"{each}\n" for each in wanted.values()).encode()
        blobs = BytesIO(await git.run("--git-dir=clone", "cat-file", "--batch", given=asked))
    for path in wanted:
        fetched.files[path] = blobs.read(int(blobs.readline().split()[2]) + 1)[:-1]
    return fetched


def _choose(
    listing: bytes, folder: PurePosixPath, fetched: FetchedFiles
) -> dict[PurePosixPath, str]:
    """The objects that are part of a skill. The rest of the repository counts for nothing."""
    rows = (row.split("\t", 1) for row in os.fsdecode(listing).split("\0") if row)
    entries = {PurePosixPath(name): about.split() for about, name in rows}
    entries = {x.relative_to(folder): about for x, about in entries.items() if folder in x.parents}
    tops = {path.parent for path in entries if is_manifest(path.name)}
    wanted = {}
    for name, (mode, _, blob, size) in entries.items():
        is_plain = mode.startswith("100") and size.isdigit()
        if not tops.isdisjoint(name.parents) and (
            path := fetched.admit(str(name), int(size) if is_plain else 0, is_plain=is_plain)
        ):
            wanted[path] = blob
    return wanted


class _Git:
    """Runs git in a scratch folder, whose size is watched and takes in git's output."""

    def __init__(self, scratch: Path, clock: Clock, search_path: str) -> None:
        if not (program := shutil.which("git", path=search_path)):
            raise Invalid("git is not installed. Install it, or add an archive.")
        self._program = program
        self._search_path = search_path
        self._scratch = scratch
        self._clock = clock
        self._deadline = clock.now() + SECONDS

    async def run(self, *arguments: str, given: bytes = b"") -> bytes:
        stdin, stdout, stderr = (self._scratch / name for name in ("in", "out", "errors"))
        stdin.write_bytes(given)
        async with uninterrupted(self._process(arguments, stdin, stdout, stderr)) as process:
            await self._watch(process)
        if process.returncode:
            with stderr.open(errors="replace") as said:
                cause = " ".join(said.read(500).split())
            raise Invalid(f"git failed ({cause}). Check the URL, and that git needs no prompt.")
        if stdout.stat().st_size > MAX_BYTES + (1 << 20):
            raise too_large()
        return stdout.read_bytes()

    @asynccontextmanager
    async def _process(
        self, arguments: Sequence[str], stdin: Path, stdout: Path, stderr: Path
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_HOSTS_OWN)
        }
        with stdin.open("rb") as fed, stdout.open("wb") as out, stderr.open("wb") as errors:
            process = await asyncio.create_subprocess_exec(
                *(self._program, "-c", f"core.hooksPath={os.devnull}", *arguments),
                stdin=fed,
                stdout=out,
                stderr=errors,
                cwd=self._scratch,
                env=kept | _UNASKED | {"PATH": self._search_path},
                # With no terminal, ssh cannot ask either.
                start_new_session=True,
            )
        try:
            yield process
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()

    async def _watch(self, process: asyncio.subprocess.Process) -> None:
        while process.returncode is None:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.1):
                    await process.wait()
            if self._size() > _MAX_CLONE_BYTES:
                raise Restricted("The repository is too large. Clone it, and add the folder.")
            if self._clock.now() > self._deadline:
                raise Restricted(f"git took over {SECONDS} s. Clone it, and add the folder.")

    def _size(self) -> int:
        size = 0
        for file in files_in(self._scratch):
            with suppress(OSError):
                size += file.stat().st_size
        return size
