"""The host's own list of servers. No other file is ever read unasked."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from moothall.errors import Conflict, Internal, Invalid, NotFound, Restricted
from moothall.state.home import file_lock, private_folder, write_private
from moothall.v1.mcp_pb2 import McpInput
from moothall_hostd.tools.mcp import import_config
from moothall_hostd.tools.mcp.entry import ServerEntry, entry_of, name_of
from moothall_hostd.tools.mcp.importing import Imported, servers_in
from moothall_hostd.workspace.host_paths import HostPaths

VERSION = 1
FILE_NAME = "mcp.json"
MAX_SERVERS = 50


class ServerStore:
    """The host's list of MCP servers, which every room and `moothall mcp` share."""

    def __init__(self, home: Path, workspace: Path | None = None) -> None:
        self.home = home
        self.workspace = workspace
        self._file = home / FILE_NAME

    def search_path(self) -> str:
        """A server's PATH. Unless the host names it, nothing in the workspace decides what runs."""
        folders = [each for each in os.get_exec_path() if each.startswith("/")]
        if self.workspace:
            folders = HostPaths.at(self.workspace, self.home).trusted(os.pathsep.join(folders))
        return os.pathsep.join(folders) or os.defpath

    def read(self) -> dict[str, ServerEntry]:
        file = self._file
        if not os.path.lexists(file):
            return {}
        if self.workspace and file.resolve().is_relative_to(self.workspace):
            raise Invalid(f"{file} leads into the workspace, where the agent could change it.")
        saved = import_config.parsed(import_config.text_of(file), str(file))
        version, listed = saved.pop("version", VERSION), saved.pop("mcpServers", None)
        if version != VERSION:
            raise Conflict(f"{file} is not of version {VERSION}. Upgrade Moothall to open it.")
        if saved or not isinstance(listed, dict):
            raise Invalid(f'{file} should hold "version", an object "mcpServers", and no more.')
        entries = {}
        for name, fields in listed.items():
            place = f"{file}, server {name[:80]!r}"
            try:
                known = name_of(name)
            except Invalid as error:
                raise Invalid(f"{place}: {error.message}") from None
            if known in entries:
                raise Invalid(f"{place}: Another has that name, in another case. Remove one.")
            entries[known] = entry_of(fields, place)
        return entries

    def add(self, name: str, entry: ServerEntry) -> str:
        name = name_of(name)
        with self._changing() as entries:
            if entries.setdefault(name, entry) != entry:
                raise Conflict(f"There is a server {name} already. Remove it, or rename this one.")
        return name

    def missing_inputs(self, text: str, source: str, answers: Mapping[str, str]) -> list[McpInput]:
        """What to ask the host before `import_servers`. Nothing is changed."""
        return list(servers_in(text, source, self.workspace, answers, self.read()).missing.values())

    def import_servers(self, text: str, source: str, answers: Mapping[str, str]) -> Imported:
        with self._changing() as entries:
            found = servers_in(text, source, self.workspace, answers, entries)
            entries.update(found.entries)
        return found

    def switch(self, name: str, *, on: bool) -> str:
        with self._changing() as entries:
            name = _among(entries, name)
            entries[name] = entries[name].model_copy(update={"enabled": on})
        return name

    def remove(self, name: str) -> None:
        with self._changing() as entries:
            del entries[_among(entries, name)]

    @contextmanager
    def _changing(self) -> Iterator[dict[str, ServerEntry]]:
        try:
            with file_lock(private_folder(self.home, "mcp") / ".lock"):
                entries = self.read()
                yield entries
                listed = {
                    name: entry.model_dump(exclude_defaults=True) | {"enabled": entry.enabled}
                    for name, entry in entries.items()
                }
                text = json.dumps({"version": VERSION, "mcpServers": listed}, indent=2) + "\n"
                if len(entries) > MAX_SERVERS or len(text) > import_config.MAX_BYTES:
                    raise Restricted(
                        f"At most {MAX_SERVERS} servers are kept, in 1 MiB. Remove one."
                    )
                write_private(self._file, text)
        except OSError as error:
            raise Internal(
                f"{self._file} cannot be written ({error.strerror}). Mend that, and try again."
            ) from None


def _among(entries: dict[str, ServerEntry], name: str) -> str:
    if name.lower() not in entries:
        raise NotFound(f"No MCP server has that name. There are: {', '.join(entries) or 'none'}.")
    return name.lower()
