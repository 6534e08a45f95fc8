"""What has been spent, and the host's caps."""

from moothall.checkpoint.caller import Caller
from moothall.v1 import budget_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.room import budgets


class BudgetHandlers(Handlers):
    """The `budget.*` operations."""

    async def set_budget(
        self, caller: Caller, request: rpc.SetBudgetRequest
    ) -> rpc.SetBudgetResponse:
        self._once(caller, request, budgets.set_cap, request.scope, request.cap)
        return rpc.SetBudgetResponse()

    async def show_budget(
        self, caller: Caller, request: rpc.ShowBudgetRequest
    ) -> rpc.ShowBudgetResponse:
        return budgets.show(self._state, caller.id)
