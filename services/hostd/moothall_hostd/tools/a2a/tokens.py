"""The registered agents' tokens, which are kept beside the log and never in it."""

import json
from pathlib import Path

from moothall.errors import Conflict, Internal, Malformed
from moothall.state.home import write_private
from moothall.v1.events_pb2 import AgentAdded
from moothall_hostd.redaction.redactor import Redactor

FORMAT = 1
FILE_NAME = "agent-tokens.json"


class AgentTokens:
    def __init__(self, folder: Path, redactor: Redactor) -> None:
        self._file = folder / FILE_NAME
        self._redactor = redactor
        self._kept = self._read()
        """By name: the URL that a token was given for, and the token."""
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
            write_private(self._file, json.dumps({"format": FORMAT, "tokens": kept}) + "\n")
        except OSError as error:
            raise Internal(
                f"{self._file} cannot be written ({error.strerror}). Mend that, and try again."
            ) from None
        self._kept = kept

    def _read(self) -> dict[str, tuple[str, str]]:
        try:
            saved = json.loads(self._file.read_bytes())
            if saved["format"] > FORMAT:
                raise Conflict(f"{self._file} is from a later Moothall. Upgrade to open it.")
            return {name: (str(url), str(token)) for name, (url, token) in saved["tokens"].items()}
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise Malformed(
                f"{self._file} is damaged. Restore it, or delete it and add the agents again."
            ) from None
