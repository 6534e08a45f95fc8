"""The host's settings for a room that is open: its rules, mode, model and budgets."""

from dataclasses import dataclass

from moothall.checkpoint.caller import Caller
from moothall.v1 import budget_pb2
from moothall.v1 import room_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.models.switch import ModelSwitch
from moothall_hostd.policy.shell.built_in import BUILT_IN
from moothall_hostd.room import budgets, policy_settings
from moothall_hostd.room.threads import runs


@dataclass
class SettingsHandlers(Handlers):
    """The operations on the room's rules, mode, model and budgets."""

    _models: ModelSwitch

    async def add_rule(self, caller: Caller, request: rpc.AddRuleRequest) -> rpc.AddRuleResponse:
        rule = request.effect, request.text, "host"
        added = self._once(caller, request, policy_settings.add, [rule], caller.id)
        return rpc.AddRuleResponse(
            rule=added[0].rule_added if added else policy_settings.find(self._state, *rule[:2])
        )

    async def list_rules(
        self, caller: Caller, request: rpc.ListRulesRequest
    ) -> rpc.ListRulesResponse:
        built_in = [each.reason for each in BUILT_IN]
        return rpc.ListRulesResponse(rules=self._state.settings.rules.values(), built_in=built_in)

    async def remove_rule(self, caller: Caller, request: rpc.RemoveRuleRequest) -> None:
        self._once(caller, request, policy_settings.remove, request.rule_id, caller.id)

    async def set_mode(self, caller: Caller, request: rpc.SetModeRequest) -> None:
        self._once(caller, request, policy_settings.set_mode, request.mode, caller.id)

    async def set_model(self, caller: Caller, request: rpc.SetModelRequest) -> None:
        choice = await self._models.prepare(request.model, request.base_url)
        self._room.commit(runs.change_model(self._state, choice.model.name))
        self._models.take(choice)

    async def set_budget(self, caller: Caller, request: budget_pb2.SetBudgetRequest) -> None:
        self._once(caller, request, budgets.set_cap, request.scope, request.cap)

    async def show_budget(
        self, caller: Caller, request: budget_pb2.ShowBudgetRequest
    ) -> budget_pb2.ShowBudgetResponse:
        return budgets.show(self._state, caller.id)
