"""What a source holds, gathered in memory within limits, and sorted into skills."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from moothall.errors import Invalid, NotFound, Restricted
from moothall_hostd.policy.protected import folded, is_protected_path
from moothall_hostd.tools.skills.manifest import as_name, as_utf8, is_manifest, read_manifest

MAX_BYTES = 64 << 20
MAX_ENTRIES = 5000
MANIFEST = "SKILL.md"
MAX_PATH_BYTES = 240
_MAX_WARNINGS = 20
CLUTTER = frozenset({".git", ".ds_store", ".venv", "__macosx", "__pycache__", "node_modules"})


def too_large() -> Restricted:
    return Restricted(
        f"The source has over {MAX_ENTRIES:,} entries or {MAX_BYTES >> 20} MiB unpacked, so "
        "nothing was installed. Add just the skill's own folder.",
        reason="too_large",
    )


@dataclass(frozen=True)
class Package:
    """A skill that is ready to be installed."""

    name: str
    description: str
    files: dict[str, bytes]

    def digest(self) -> str:
        whole = hashlib.sha256()
        for path, content in sorted(self.files.items()):
            whole.update(f"{path}\0".encode() + hashlib.sha256(content).digest())
        return whole.hexdigest()


@dataclass
class FetchedFiles:
    """The files of a folder, archive or repository that may hold skills, in memory."""

    name: str
    """For a nameless skill at the top."""
    is_closed: Callable[[PurePosixPath], bool] = lambda _path: False
    """Whether the host protects a path, beyond the usual names."""
    files: dict[PurePosixPath, bytes] = field(default_factory=dict)
    _left_out: list[str] = field(default_factory=list)
    _entries: int = 0
    _bytes: int = 0

    def admit(self, name: str, size: int, *, is_plain: bool) -> PurePosixPath | None:
        """Count an entry, before it is read. Its place in `files`, unless it is left out."""
        self.count(size)
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise Invalid(f"{name[:200]!r} leads out of its folder, so nothing was installed.")
        if not CLUTTER.isdisjoint(map(folded, path.parts)) or path.name.startswith("._"):
            return None
        if not is_plain:
            self.leave_out(name, "It is a link, or not a regular file.")
        elif not (path.parts and name.isprintable() and len(name.encode()) <= MAX_PATH_BYTES):
            self.leave_out(name, "Its name is too long, or not plain text.")
        elif is_protected_path(path.parts) or self.is_closed(path):
            self.leave_out(name, "It is protected, as it may hold secrets.")
        else:
            return path
        return None

    def count(self, size: int = 0) -> None:
        self._entries, self._bytes = self._entries + 1, self._bytes + max(size, 0)
        if self._entries > MAX_ENTRIES or self._bytes > MAX_BYTES:
            raise too_large()

    def leave_out(self, name: str, why: str) -> None:
        self._left_out.append(f"Left out {name[:200]!r}. {why}")

    def packages(self, only: Sequence[str] = ()) -> tuple[list[Package], list[str]]:
        """The skills, and what was left out. A SKILL.md within a skill is one of its files."""
        tops = {path.parent for path in self.files if is_manifest(path.name)}
        by_top: dict[PurePosixPath, dict[str, bytes]] = {}
        for path, content in sorted(self.files.items()):
            if top := next((each for each in reversed(path.parents) if each in tops), None):
                by_top.setdefault(top, {})[str(path.relative_to(top))] = content
        found: dict[str, Package] = {}
        faults = []
        for top, files in by_top.items():
            try:
                package = _package(files, top.name or self.name)
                if found.setdefault(package.name, package) != package:
                    raise Invalid(f"An earlier skill is named {package.name} too. Rename one.")
            except Invalid as fault:
                faults.append(f"{top / MANIFEST}: {fault.message}")
        if not found:
            nothing = ["The source holds no SKILL.md. Name a skill's folder.", *self._left_out]
            raise Invalid(" ".join((faults or nothing)[:3]))
        wanted = dict.fromkeys(map(as_name, only)) or found
        if missing := [name for name in wanted if name not in found]:
            has = f"It has: {', '.join(found)[:2000]}."
            raise NotFound(" ".join([f"The source has no skill {missing[0]!r}.", has, *faults[:3]]))
        warnings = [*(f"Left out {fault}" for fault in faults), *self._left_out]
        if (more := len(warnings) - _MAX_WARNINGS) > 0:
            warnings[_MAX_WARNINGS:] = [f"Left out {more:,} more."]
        return [found[name] for name in wanted], warnings


def _package(files: dict[str, bytes], folder_name: str) -> Package:
    # Some disks take these for one name, and what was shown would not be what is installed.
    names = {folded(name) for name in files}
    folders = {str(folder) for name in names for folder in PurePosixPath(name).parents}
    if len(names) < len(files) or names & folders:
        raise Invalid("Two of its paths are the same, or differ only in case. Rename one.")
    manifest = as_utf8(files.pop(next(filter(is_manifest, files))))
    # A card would show it as binary, and so hide a description that the model is shown.
    if b"\0" in manifest:
        raise Invalid("It holds NUL bytes. Save it as UTF-8 text.")
    return Package(*read_manifest(manifest, folder_name), {MANIFEST: manifest, **files})
