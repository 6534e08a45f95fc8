"""Which of git's settings a sandboxed command gets: those that decide what git does and stores.

They are chosen from a list, because a config file can hold a secret under any name.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.workspace.git import Setting
from moothall_hostd.workspace.host_paths import HostPaths, exists

_COPIED = re.compile(
    r"""(add|am|apply|author|blame|branch|checkout|clean|commit|committer|core|diff|extensions
        |feature|fetch|filter|gc|grep|i18n|index|init|log|merge|notes|pack|protocol|pull|rebase
        |rerere|safe|stash|status|submodule|tag|trailer|user)\..+
      | remote\.(.+\.)?(url|pushurl|fetch|push|pushdefault|tagopt|promisor|partialclonefilter)
      | lfs\.(storage|url|fetchinclude|fetchexclude|repositoryformatversion|extension\..+)
      | http\.(proxy|sslbackend|sslcainfo|sslcapath) | url\..+\.insteadof | push\.default""",
    re.VERBOSE,
).fullmatch
# They name the host's own programs and keys, and do not change what is stored.
_LEFT_OUT = (
    *("core.askpass", "core.editor", "core.fsmonitor", "core.gitproxy", "core.pager"),
    *("core.sshcommand", "init.templatedir", "user.signingkey"),
)
_SECRET_NAME = re.compile(r"pass(wd|word|phrase)?$|token|secret|extraheader|(api|access)-?key")
_URL = re.compile(r"(ssh)?://([^\s/]*@)?([^\s'\"?]*)(\?[^\s'\"]*)?")
_SECRET_QUERY = re.compile(r"(token|key|secret|sig\w*|pass\w*|auth)=", re.IGNORECASE)

_STORING_COMMANDS = ("clean", "smudge", "process", "driver")
_OTHER_COMMANDS = ("textconv", "command", "cmd", "external")
_PLAIN_ARGUMENT = re.compile(r"-\w|--[a-z-]*|%\w|clean|smudge|filter|filter-process").fullmatch
_REFUSAL = "echo {} >&2; false"

_FILES = ("core.attributesfile", "core.excludesfile", "core.hookspath", "commit.template")
_ALWAYS = (
    # Otherwise a sparse checkout clears the skip-worktree bit of each masked file.
    Setting("sparse.expectfilesoutsideofpatterns", "true"),
    # Git's upkeep would be killed halfway when the command ends, and cannot see other worktrees.
    Setting("gc.auto", "0"),
    Setting("maintenance.auto", "false"),
    Setting("gc.worktreepruneexpire", "never"),
)


def without_credentials(text: str) -> str:
    """Without the logins in its URLs, or anything that looks like a token."""

    def public(url: re.Match[str]) -> str:
        ssh, login, rest, query = url.groups("")
        user = login if ssh and ":" not in login else ""
        return f"{ssh}://{user}{rest}{'' if _SECRET_QUERY.search(query) else query}"

    return Redactor().redact(_URL.sub(public, text))


def is_credential(setting: Setting) -> bool:
    text = f"{setting.key} {setting.value}"
    is_helper = setting.name == "helper" and "password=" in setting.value
    return is_helper or bool(_SECRET_NAME.search(setting.name)) or without_credentials(text) != text


def user_config(host: HostPaths, user: Sequence[Setting], local: Sequence[Setting]) -> bytes:
    """One file in place of the system's and the user's. `local` is the repositories' settings."""
    filters = dict.fromkeys(
        setting.key.rpartition(".")[0]
        for setting in (*user, *local)
        if setting.key.startswith("filter.") and setting.name in ("clean", "process")
    )
    # If a filter fails and is not required, git stores the file unfiltered and reports success.
    # A required filter needs both directions, so the way out defaults to no change.
    defaults = [Setting(f"{each}.smudge", "cat") for each in filters]
    required = [Setting(f"{each}.required", "true") for each in filters]
    return config_text(
        [*defaults, *copied(host, [*_default_files(host), *user]), *required, *_ALWAYS]
    )


def copied(host: HostPaths, settings: Iterable[Setting]) -> Iterator[Setting]:
    """The settings that a command may have, as it should have them."""
    for setting in settings:
        key, value = setting.key, setting.value
        if not _COPIED(key) or key in _LEFT_OUT or _SECRET_NAME.search(setting.name):
            continue
        if without_credentials(key) != key or setting.name == "required":
            continue
        if setting.name in (*_STORING_COMMANDS, *_OTHER_COMMANDS) and not _is_plain(host, value):
            if setting.name in _STORING_COMMANDS:
                why = f"{key} is not run in the sandbox, as its arguments may hold a secret."
                yield Setting(key, _REFUSAL.format(shlex.quote(why)))
        elif key in (*_FILES, "safe.directory", "lfs.storage"):
            yield replace(setting, value=expanded(host, value))
        else:
            yield replace(setting, value=without_credentials(value))


def files_named(host: HostPaths, settings: Iterable[Setting]) -> Iterator[Path]:
    """The attributes, ignore lists and hooks outside the workspace that git will look for."""
    for setting in (*_default_files(host), *settings):
        if setting.key in _FILES and not host.steerable(
            path := Path(expanded(host, setting.value))
        ):
            yield path


def expanded(host: HostPaths, path: str) -> str:
    """In the sandbox, `~` is the scratch folder."""
    return f"{host.home}{path[1:]}" if path.startswith("~/") else path


def config_text(settings: Iterable[Setting]) -> bytes:
    lines = []
    for setting in settings:
        section, _, subsection = setting.key.rpartition(".")[0].partition(".")
        header = f"{section} {_quoted(subsection)}" if subsection else section
        lines.append(f"[{header}]\n\t{setting.name} = {_quoted(setting.value)}\n")
    return os.fsencode("".join(lines))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _default_files(host: HostPaths) -> list[Setting]:
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or host.home / ".config", "git")
    files = {"core.attributesfile": folder / "attributes", "core.excludesfile": folder / "ignore"}
    return [Setting(key, str(file)) for key, file in files.items() if exists(file)]


def _is_plain(host: HostPaths, command: str) -> bool:
    """Whether a command has no room for a secret, unlike `sed s/PASSWORD/x/`."""
    try:
        words = shlex.split(command)
    except ValueError:
        return False
    return not any("=" in word for word in words[:1]) and all(
        before == "-m" or _PLAIN_ARGUMENT(word) or exists(host.workspace / word)
        for before, word in pairwise(words)
    )
