"""The installed skills, which all of a host's rooms share.

A skill's folder is named for its contents and never changes. Replacing the index is the one step
that installs or removes, so a reader needs no lock and a crash leaves what was there before.
"""

import asyncio
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from moothall.clock import Clock
from moothall.errors import Conflict, Internal, Invalid, NotFound, Restricted, storable
from moothall.state.home import file_lock, private_folder, write_private
from moothall.v1.skill_pb2 import AddSkillRequest, Skill, SkillAdded
from moothall_hostd.tools.skills import git, local
from moothall_hostd.tools.skills.fetched_files import FetchedFiles, Package
from moothall_hostd.tools.skills.manifest import as_name
from moothall_hostd.workspace.host_paths import HostPaths

MAX_SKILLS = 200
_DIGEST = "^[0-9a-f]{64}$"


class SkillEntry(BaseModel):
    """An installed skill's row in the index."""

    description: str
    source: str
    files: int
    digest: str = Field(pattern=_DIGEST)


class _Index(BaseModel):
    format: Literal[1]
    skills: dict[str, SkillEntry]


class SkillStore:
    """Installs, lists and removes the skills in the host's home."""

    def __init__(self, home: Path, workspace: Path | None = None) -> None:
        """No program is run from `workspace`, where a guest's command could have put it."""
        self._workspace = workspace
        self._home = home
        self._root = home / "skills"
        self._index = self._root / "index.json"

    def entries(self) -> dict[str, SkillEntry]:
        try:
            return _Index.model_validate_json(self._index.read_bytes()).skills
        except FileNotFoundError:
            return {}
        except (ValidationError, OSError):
            raise Invalid(
                "skills/index.json in MOOTHALL_HOME is damaged, or is from a newer Moothall. "
                "Upgrade, or move the folder away and add the skills again."
            ) from None

    def listed(self) -> list[Skill]:
        return [
            Skill(name=name, description=each.description, files=each.files, source=each.source)
            for name, each in self.entries().items()
        ]

    def folder_of(self, entry: SkillEntry) -> Path:
        return self._root / entry.digest

    async def fetch(self, remote: git.Remote, clock: Clock) -> FetchedFiles:
        path = os.environ.get("PATH", os.defpath)
        if self._workspace:
            path = os.pathsep.join(HostPaths.at(self._workspace, self._home).trusted(path))
        return await git.fetch(remote, clock, path)

    async def add(
        self, request: AddSkillRequest, base: Path, is_closed: local.IsClosed, clock: Clock
    ) -> tuple[list[SkillAdded], list[str]]:
        """The host's command: what it installed, and what it left out. Paths start at `base`."""
        source = request.source.strip()
        if not source or "\0" in source:
            raise Invalid("Give a folder, an archive or a git URL.")
        if remote := git.Remote.parse(source):
            fetched = await self.fetch(remote, clock)
        else:
            source = await asyncio.to_thread(_real, base, source)
            fetched = await asyncio.to_thread(local.read_path, Path(source), is_closed, source)
        packages, warnings = await asyncio.to_thread(fetched.packages, request.only)
        added = await asyncio.to_thread(self.install, packages, source, replace=request.replace)
        return added, warnings

    def install(
        self, packages: Sequence[Package], source: str, *, replace: bool
    ) -> list[SkillAdded]:
        """All of them or none. It blocks."""
        with self._changing() as skills:
            added = []
            for package in packages:
                name, digest = package.name, package.digest()
                differs = name in skills and skills[name].digest != digest
                if differs and not replace:
                    raise Conflict(
                        f"Another {name} is installed, so nothing was. Add --replace to replace it."
                    )
                about, files = package.description, len(package.files)
                skills[name] = SkillEntry(
                    description=about, source=storable(source), files=files, digest=digest
                )
                added.append(SkillAdded(name=name, description=about, replaced=differs))
            if len(skills) > MAX_SKILLS:
                raise Restricted(
                    f"That would make over {MAX_SKILLS} skills. Remove some, or pick with --only."
                )
            for package in packages:
                self._write(package, self.folder_of(skills[package.name]))
        return added

    def remove(self, given: str) -> str:
        """Gives its name. It blocks."""
        with self._changing() as skills:
            if not skills.pop(name := as_name(given), None):
                known = ", ".join(skills) or "none"
                raise NotFound(f"There is no skill {given!r}. There are: {known}.")
        return name

    @contextmanager
    def _changing(self) -> Iterator[dict[str, SkillEntry]]:
        try:
            with file_lock(private_folder(self._home, "skills") / "lock"):
                skills = self.entries()
                try:
                    yield skills
                    index = _Index(format=1, skills=dict(sorted(skills.items())))
                    write_private(self._index, index.model_dump_json(indent=2))
                finally:
                    self._sweep()
        except OSError as error:
            raise Internal(
                f"The skills cannot be stored: {error.strerror}. Put that right, and retry."
            ) from None

    def _write(self, package: Package, folder: Path) -> None:
        if folder.is_dir():
            return
        temporary = self._root / "draft"
        shutil.rmtree(temporary, ignore_errors=True)
        for name, content in package.files.items():
            (temporary / name).parent.mkdir(parents=True, exist_ok=True)
            with (temporary / name).open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        temporary.rename(folder)

    def _sweep(self) -> None:
        used, temporary = {each.digest for each in self.entries().values()}, self._root / "draft"
        shutil.rmtree(temporary, ignore_errors=True)
        for folder in self._root.iterdir():
            if re.match(_DIGEST, folder.name) and folder.name not in used:
                # Renamed first, so that half of a folder never stands under a digest.
                shutil.rmtree(folder.rename(temporary), ignore_errors=True)


def _real(base: Path, given: str) -> str:
    return os.path.realpath(base / os.path.expanduser(given))  # noqa: PTH111 (Path's raises)
