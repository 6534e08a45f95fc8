"""The registered agents' tokens, which are kept beside the log and never in it."""

from pathlib import Path
from typing import Any

from moothall.errors import Internal
from moothall.state.versioned_file import VersionedFile
from moothall.v1.events_pb2 import AgentAdded
from moothall_hostd.redaction.redactor import Redactor

FORMAT = 1
FILE_NAME = "agent-tokens.json"


class AgentTokens:
    """The bearer tokens of a room's remote agents."""

    def __init__(self, folder: Path, redactor: Redactor) -> None:
        advice = "is damaged. Restore it, or delete it and add the agents again."
        self._file = VersionedFile(folder / FILE_NAME, FORMAT, advice)
        self._redactor = redactor
        try:
            self._kept = self._file.read(_tokens) or {}
        except OSError:
            raise self._file.damage() from None
        for name, (_, token) in self._kept.items():
            redactor.learn(f"agent_{name}", token)

    def token_of(self, agent: AgentAdded) -> str:
        url, token = self._kept.get(agent.name, ("", ""))
        return token if agent.has_token and url == agent.url else ""

    def keep(self, agent: AgentAdded, token: str) -> None:
        self._redactor.learn(f"agent_{agent.name}", token)
        self._write(self._kept | {agent.name: (agent.url, token)})

    def forget(self, name: str) -> None:
        if name in self._kept:
            self._write({each: kept for each, kept in self._kept.items() if each != name})

    def _write(self, kept: dict[str, tuple[str, str]]) -> None:
        try:
            self._file.write({"tokens": kept}, indent=None)
        except OSError as error:
            raise Internal(
                f"{self._file.path} cannot be written ({error.strerror}). Mend that, and try again."
            ) from None
        self._kept = kept


def _tokens(saved: dict[str, Any]) -> dict[str, tuple[str, str]]:
    """By agent: the URL that its token was given for, and the token."""
    return {name: (str(url), str(token)) for name, (url, token) in saved["tokens"].items()}
