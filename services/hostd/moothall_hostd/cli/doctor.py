"""The command `moothall doctor`. Where it can, it runs the code that starts a room."""

import os
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

from cyclopts import Parameter

from moothall.cli.text import visible, write_line
from moothall.errors import Denied, Invalid, MoothallError
from moothall.state.environment import read_variable
from moothall.state.home import KEYS_NAME, moothall_home
from moothall.team.membership import FILE_NAME, Membership
from moothall.timestamps import local_time
from moothall_hostd.config_file import CONFIG_NAME, ConfigFile, read_config
from moothall_hostd.models.acp.kinds import kind_named
from moothall_hostd.models.remote_model import PROVIDERS, check_key, choose_model
from moothall_hostd.policy.agent_logins import login_files
from moothall_hostd.redaction.credentials import read_credentials
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.sandbox.choice import Mechanism, choose_sandbox, probe
from moothall_hostd.sandbox.confinement import Confining
from moothall_hostd.sandbox.copy.placement import Mounting
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.workspace.host_paths import HostPaths
from moothall_hostd.workspace.paths import Workspace

Status = Literal["ok", "warn", "fail"]
Found = Iterator[tuple[Status, str]]

_FULL_BYTES = 16 << 20
_LOW_BYTES = 512 << 20
_PROGRAM_SECONDS = 10
_IN_COPIES = {
    Mounting.OVERLAYS: "Threads get overlays of the dependency folders.",
    Mounting.BINDS: (
        "It has no overlays here, so threads get links to installed packages. Overlays need "
        "bubblewrap 0.11, Linux 5.11, and MOOTHALL_HOME on a disk such as ext4."
    ),
    Mounting.NONE: "It has no overlays, so threads get links to installed packages.",
}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class DoctorFlags:
    """The flags of `moothall doctor`."""

    workspace: Path | None = None
    """The project's folder. The default is the current one."""
    config: Path | None = None
    """Your rules and settings. The default is config.toml in MOOTHALL_HOME."""
    model: str | None = None
    """PROVIDER:NAME, to check that there is a key for it."""
    agent: str | None = None
    """claude or opencode, to check that it starts and can use a room's tools."""
    base_url: str | None = None
    """That model's address."""
    relay: str | None = None
    """A relay's HTTP address, to check that it would take a room."""
    relay_token: str | None = None
    """A host token, if that relay needs one. MOOTHALL_RELAY_TOKEN keeps it out of `ps`."""
    json: bool = False
    """Print a line of JSON for each check."""


def doctor(*, flags: DoctorFlags = DoctorFlags()) -> None:
    failed = False
    for check, status, message in _Checks(flags).findings():
        failed |= status == "fail"
        if flags.json:
            write_line({"check": check, "status": status, "message": message})
        else:
            shown = "FAIL" if status == "fail" else status
            print(f"{shown:4}  {check:9}  {visible(message)}", flush=True)
    if failed:
        sys.exit(1)


class _Checks:
    def __init__(self, flags: DoctorFlags) -> None:
        self._flags = flags
        self._home = moothall_home()
        # What later checks build on. Each stays as it is if its own check fails.
        self._root: Path | None = None
        self._config = ConfigFile()

    def findings(self) -> Iterator[tuple[str, Status, str]]:
        checks: dict[str, Callable[[], Found]] = {
            "home": self._check_home,
            "space": self._check_space,
            "workspace": self._check_workspace,
            "config": self._check_config,
            "keys": self._check_keys,
            "model": self._check_model,
            "agent": self._check_agent,
            "sandbox": self._check_sandbox,
            "bash": lambda: self._check_program("bash", "fail", "The agent cannot run commands"),
            "git": lambda: self._check_program("git", "warn", "The agent cannot use git"),
            "relay": self._check_relay,
            "team": self._check_team,
        }
        for name, check in checks.items():
            try:
                yield from ((name, *found) for found in check())
            except MoothallError as error:
                yield name, "fail", error.message
            except OSError as error:
                place = f"{error.filename}: " if error.filename else ""
                yield name, "fail", f"{place}{error.strerror}. Put that right, and retry."

    def _nearest_folder(self) -> Path:
        return next(path for path in (self._home, *self._home.parents) if os.path.lexists(path))

    def _check_home(self) -> Found:
        home, nearest = self._home, self._nearest_folder()
        if not nearest.is_dir():
            raise Invalid(f"{nearest} is not a folder. Set MOOTHALL_HOME elsewhere.")
        if not os.access(nearest, os.R_OK * (nearest == home) | os.W_OK | os.X_OK):
            raise Invalid(f"You cannot write to {nearest}. Set MOOTHALL_HOME elsewhere.")
        if nearest != home:
            yield "ok", f"{home} will be made, for you alone, when it is first needed."
            return
        mode, advice = (
            stat.S_IMODE(home.stat().st_mode),
            f"Run `chmod 700 {shlex.quote(str(home))}`.",
        )
        inside = [path for name in ("rooms", "seats", KEYS_NAME) if (path := home / name).exists()]
        exposed = [path.name for path in inside if path.stat().st_mode & 0o077]
        if mode & 0o022:
            yield "fail", f"Others can write to {home}, and so replace your rules. {advice}"
        elif mode & 0o077 and exposed:
            yield "fail", f"Others can look into {', '.join(exposed)} in {home}. {advice}"
        elif mode & 0o077:
            yield "warn", f"Others can open {home}, though not the secrets in it. {advice}"
        else:
            yield "ok", f"{home} is for its owner alone."

    def _check_space(self) -> Found:
        free = shutil.disk_usage(self._nearest_folder()).free
        amount = f"{free >> 30:,} GiB" if free >> 30 else f"{free >> 20:,} MiB"
        if free >= _LOW_BYTES:
            yield "ok", f"{amount} free."
        else:
            advice = f"A room stops if its log cannot grow. Free space for {self._home}."
            yield "fail" if free < _FULL_BYTES else "warn", f"Only {amount} free. {advice}"

    def _check_workspace(self) -> Found:
        try:
            root = Workspace(self._flags.workspace or Path(), self._home).root
        except Invalid as error:
            # Someone who checks from their home folder may never mean to host there.
            yield "fail" if self._flags.workspace else "warn", error.message
            return
        if not os.access(root, os.R_OK | os.X_OK):
            raise Invalid(f"You cannot read {root}. Check its mode, or --workspace.")
        self._root = root
        if os.access(root, os.W_OK):
            yield "ok", str(root)
        else:
            yield "warn", f"{root} is read-only, so the agent cannot change it. Check its mode."

    def _check_config(self) -> Found:
        given = self._flags.config
        # A workspace that was refused may hold the file, and that is not a second fault.
        config = self._config = read_config(self._home, given, self._root or Path(os.devnull))
        if os.path.lexists(path := (given or self._home / CONFIG_NAME).expanduser()):
            rules = f"{len(config.allow)} allow and {len(config.deny)} deny rules"
            yield "ok", f"{path}: {config.mode} mode, {rules}."
        else:
            yield "ok", f"There is no {path}, so the defaults hold."

    def _check_keys(self) -> Found:
        sources = [
            f"{provider.name} from {variable}"
            for provider in PROVIDERS.values()
            for variable in provider.key_variables
            if check_key(read_variable(variable), variable)
        ]
        sources += [
            f"{name} {'stored' if key else 'needs none'} for {address}"
            for (name, address), key in sorted(read_credentials(self._home).items())
        ]
        if sources:
            yield "ok", f"{'; '.join(sources)}. None was tried."
        elif self._flags.model or self._flags.agent:
            yield "ok", "None is set or stored."
        else:
            advice = "Run `moothall login`, or host with a local --model and --base-url."
            yield "warn", f"No model key is set or stored. {advice}"

    def _check_model(self) -> Found:
        if self._flags.model:
            model = choose_model(self._flags.model, self._flags.base_url)
            yield "ok", f"{model.name}, with {'a' if model.key else 'no'} key. It was not called."
        elif self._flags.base_url:
            raise Invalid("--base-url needs --model, such as --model openai:qwen3.")

    def _check_agent(self) -> Found:
        if not self._flags.agent:
            return
        kind = kind_named(self._flags.agent)
        paths = HostPaths.at(self._root or Path(os.devnull), self._home, ())
        program = kind.program(paths)
        import uvloop

        from moothall_hostd.models.acp.probe import try_agent  # Loads the ACP and MCP SDKs.

        version = uvloop.run(try_agent(kind, paths))
        yield "ok", f"{program} {version} starts and calls a lent tool. Its login was not used."
        if not login_files()[kind.name].exists():
            advice = f"Unless its login is in a keychain or a variable, run `{kind.login}`."
            yield "warn", f"{kind.name} has no login file. {advice}"

    def _check_sandbox(self) -> Found:
        trials, wanted = probe(self._root, self._config.sandbox_read), self._config.sandbox_with
        faults = {name: trial.fault for name, trial in trials.items()}
        working = [name for name, fault in faults.items() if not fault]
        chosen = next(iter(working), "none") if wanted == "auto" else wanted
        for name, fault in faults.items():
            if not fault:
                use = "works, and will be used" if name == chosen else "works too"
                yield "ok", f"{name} {use}. {self._gaps(cast(Mechanism, name))}".rstrip()
                if name == chosen:
                    yield from (("warn", each) for each in trials[name].shortcomings)
            elif name != chosen:
                yield "warn", f"{name} does not work: {fault}. See docs/reference/sandbox.md."
        if wanted == "none":
            advice = "Remove sandbox_with from the config file"
            yield "warn", f"A guest's approved command can reach all that you can. {advice}."
        elif chosen == "none":
            yield "warn", "No sandbox works, so a guest's commands are refused. Fix one above."
        elif chosen not in working:
            fault = faults.get(chosen, "this system has no such sandbox")
            yield (
                "fail",
                f"{chosen} does not work: {fault}. Change the config's sandbox_with.",
            )

    def _gaps(self, mechanism: Mechanism) -> str:
        if self._root is None:
            return "Its gaps depend on the workspace."
        # Choosing a sandbox makes the folder that it is to hide, and a check must make nothing.
        with tempfile.TemporaryDirectory() as stand_in:
            state = self._home if self._home.is_dir() else Path(stand_in)
            sandbox = choose_sandbox(mechanism, self._root, state, self._config.sandbox_read)
            workspace = Workspace(self._root, self._home, self._config.protect)
            tools = ToolContext.of(workspace, Redactor(), sandbox)
            tools.look_for_secrets()
            try:
                masked = tools.hidden_from_commands()
                gaps = sandbox.reach(network=False, masked=masked, tainted=True).gaps
            except Denied as refusal:
                return f"It would refuse commands here. {refusal.message}"
            copies = _IN_COPIES[sandbox.mounting()] if isinstance(sandbox, Confining) else ""
        return f"{copies} Gaps for a command in it: {' '.join(gaps)}" if gaps else copies

    def _check_program(self, name: str, if_missing: Status, loss: str) -> Found:
        if not (program := shutil.which(name)):
            yield if_missing, f"{name} is not on PATH. {loss}. Install it."
            return
        ways = Path(program).parent.resolve(), Path(program).resolve()
        if self._root and any(way.is_relative_to(self._root) for way in ways):
            advice = "where the agent can change it, so it was not run. Take its folder off PATH."
            yield "warn", f"{program} is in the workspace, {advice}"
            return
        said = b""
        with suppress(OSError, subprocess.SubprocessError):
            said = subprocess.check_output(
                [program, "--version"],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_PROGRAM_SECONDS,
            )
        if version := said.decode(errors="replace").partition("\n")[0].strip():
            yield "ok", f"{program}: {version}"
        else:
            yield if_missing, f"{program} does not run. {loss}. Install it again."

    def _check_relay(self) -> Found:
        if self._flags.relay:
            from moothall_hostd.cli.relay_check import try_relay  # Loads gRPC.

            yield "ok", try_relay(self._flags.relay, (self._flags.relay_token or "").strip())

    def _check_team(self) -> Found:
        if not (mine := Membership.find(self._home)):
            return
        if (path := self._home / FILE_NAME).stat().st_mode & 0o077:
            advice = f"Run `chmod 600 {shlex.quote(str(path))}`."
            yield "fail", f"Others can read this device's key. {advice}"
        try:
            yield "ok", _team_status(mine)
        except MoothallError as error:
            # Rooms still open, and take guests by link.
            yield "warn", f"Rooms would not be listed in {mine.team_name}. {error.message}"


def _team_status(mine: Membership) -> str:
    import uvloop

    from moothall.team.device import Device  # Loads gRPC.

    roster = uvloop.run(Device(mine).roster())
    if not any(mine.key.fingerprint in each.devices for each in roster.members):
        raise Denied("This device is not on the roster. Run `moothall team join`.")
    until = local_time(mine.certified.expires_at.seconds)
    return f"{mine.name} in {mine.team_name} at {mine.directory}, certified until {until}."
