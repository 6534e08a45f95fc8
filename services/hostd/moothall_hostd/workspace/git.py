"""Runs the host's git outside the sandbox, and reads its settings."""

import os
import subprocess
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from moothall.errors import Denied
from moothall_hostd.workspace.host_paths import exists

_SECONDS = 30
_CONFIG_VARIABLES = (
    *("HOME", "XDG_CONFIG_HOME"),
    *("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"),
)
_REPOSITORY_SCOPES = ("local", "worktree")


class GitFailed(Denied):
    """A git command failed. The message quotes git's own words."""


@dataclass(frozen=True)
class Setting:
    """One key and value of git's configuration."""

    key: str
    value: str
    origin: Path = Path()
    """The file that sets it."""

    @property
    def name(self) -> str:
        """`clean`, for `filter.lfs.clean`."""
        return self.key.rpartition(".")[2]


@dataclass(frozen=True)
class Git:
    """The host's git, run with none of the host's variables but those that find its config."""

    program: str | None
    """Its path. With none there are no settings, and running a command raises `GitFailed`."""

    def user_settings(self, folder: Path) -> list[Setting]:
        """The system's and the user's settings, as they apply in this folder."""
        if not self.program:
            return []
        try:
            found = self._settings(folder)
        except GitFailed:
            # The repository there may be damaged. If the user's own files are, this fails too.
            found = self._settings(folder, GIT_DIR=os.devnull)
        return [setting for scope, setting in found if scope not in _REPOSITORY_SCOPES]

    def file_settings(self, file: Path) -> list[Setting] | None:
        """Those in a repository's config file and in what it includes. None if it is unreadable."""
        if not (exists(file) and file.is_file()):
            return None
        try:
            found = self._settings(file.parent, "--file", str(file), GIT_DIR=str(file.parent))
        except GitFailed:
            return None
        return [setting for _, setting in found]

    def in_worktree(self, folder: Path, *arguments: str, stdin: str = "") -> list[str]:
        """Run a command that prints NUL-ended names, with no hook, filter or other program.

        Those can be scripts in the workspace, which a sandboxed command may have changed.
        """
        options, variables = self._without_programs(folder)
        return self.run(folder, [*options, *arguments], variables, stdin).split("\0")[:-1]

    def worktree_command(self, folder: Path, *arguments: str) -> tuple[list[str], dict[str, str]]:
        """The words and environment of such a command, for another process to run."""
        assert self.program
        options, variables = self._without_programs(folder)
        return [self.program, "-C", str(folder), *options, *arguments], _environment(variables)

    def _without_programs(self, folder: Path) -> tuple[list[str], dict[str, str]]:
        overrides = {"core.fsmonitor": "", "core.hooksPath": os.devnull}
        for _, setting in self._settings(folder):
            if setting.key.startswith("filter."):
                overrides[setting.key] = ""
        variables = {"GIT_CONFIG_COUNT": str(len(overrides)), "GIT_ALLOW_PROTOCOL": "none"}
        for index, (key, value) in enumerate(overrides.items()):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        # Git before 2.31 ignores those variables.
        options = [word for key, value in overrides.items() for word in ("-c", f"{key}={value}")]
        return options, variables

    def _settings(self, folder: Path, *where: str, **variables: str) -> list[tuple[str, Setting]]:
        listing = ["config", "--list", "--null", "--includes", "--show-scope", "--show-origin"]
        fields = self.run(folder, [*listing, *where], variables).split("\0")[:-1]
        found = []
        for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            key, has_value, value = entry.partition("\n")
            file = folder / origin.removeprefix("file:")
            found.append((scope, Setting(key, value if has_value else "true", file)))
        return found

    def run(
        self,
        folder: Path,
        arguments: Sequence[str],
        variables: Mapping[str, str],
        stdin: str = "",
        statuses: Collection[int] = (0,),
    ) -> str:
        """What it prints. The caller must see to it that git starts no other program."""
        if not self.program:
            raise GitFailed("Git is not installed.")
        given = os.fsencode(stdin)
        try:
            done = run_git([self.program, *arguments], _environment(variables), folder, given)
        except TimeoutError:
            raise GitFailed(f"Git took over {_SECONDS} s in {folder}.") from None
        except OSError as error:
            raise GitFailed(f"Git did not start in {folder}: {error.strerror}.") from None
        if done.returncode not in statuses:
            # Warnings can come before the cause, and advice after it.
            lines = done.stderr.decode(errors="replace").splitlines() or [""]
            said = next((line for line in lines if line.startswith("fatal:")), lines[0])
            raise GitFailed(f"Git failed in {folder}: {said[:1000].rstrip('.')}.")
        return os.fsdecode(done.stdout)


def run_git(
    command: Sequence[str],
    environment: Mapping[str, str],
    folder: Path | None = None,
    stdin: bytes = b"",
    seconds: int = _SECONDS,
) -> subprocess.CompletedProcess[bytes]:
    """With exactly this environment, and out of reach of Ctrl+C in the host's terminal."""
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env=environment,
            input=stdin,
            capture_output=True,
            timeout=seconds,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"git took over {seconds} s") from None


def _environment(variables: Mapping[str, str]) -> dict[str, str]:
    return {x: os.environ[x] for x in _CONFIG_VARIABLES if x in os.environ} | dict(variables)
