"""The host's skills, as a room adds, lists and removes them."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from moothall.checkpoint.caller import Caller
from moothall.v1 import events_pb2 as ev
from moothall.v1 import skill_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.policy.agent_logins import skill_places
from moothall_hostd.room.types import HOST
from moothall_hostd.tools.skills.store import SkillStore
from moothall_hostd.workspace.paths import Workspace


@dataclass
class SkillHandlers(Handlers):
    """The `skill.*` operations."""

    _store: SkillStore
    _workspace: Workspace
    _removing: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def add_skill(self, caller: Caller, request: rpc.AddSkillRequest) -> rpc.AddSkillResponse:
        workspace, places = self._workspace, skill_places()

        def is_closed(path: Path) -> bool:
            if any(map(path.is_relative_to, places)) and not path.is_relative_to(workspace.home):
                return workspace.is_named_by_host(path, is_folder=path.is_dir())
            return workspace.is_closed(path)

        added, warnings = await self._store.add(
            request, workspace.root, is_closed, self._room.clock
        )
        events = [ev.Event(actor=caller.id, skill_added=each) for each in added]
        self._once(caller, request, lambda _: events)
        names = {each.name for each in added}
        skills = [each for each in self._store.listed() if each.name in names]
        return rpc.AddSkillResponse(skills=skills, warnings=warnings)

    async def list_skills(
        self, caller: Caller, request: rpc.ListSkillsRequest
    ) -> rpc.ListSkillsResponse:
        skills = await asyncio.to_thread(self._store.listed)
        for skill in skills:
            skill.description = self._room.redactor.redact(skill.description)
            if caller.id != HOST:
                skill.ClearField("source")
        return rpc.ListSkillsResponse(skills=skills)

    async def remove_skill(self, caller: Caller, request: rpc.RemoveSkillRequest) -> None:
        async def remove() -> rpc.SkillRemoved:
            return rpc.SkillRemoved(name=await asyncio.to_thread(self._store.remove, request.name))

        await self._once_after(caller, request, self._removing, remove)
