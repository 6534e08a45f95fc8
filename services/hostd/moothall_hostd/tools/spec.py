"""What a tool is made of: a name, a description, a schema and a function that plans a call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from moothall_hostd.errors import ToolError
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.plan import Plan


class Arguments(BaseModel):
    """The arguments of one call of a tool. A subclass's docstring is the tool's description."""

    model_config = ConfigDict(extra="forbid")


_A = TypeVar("_A", bound=Arguments)


@dataclass(frozen=True)
class ToolSpec:
    """A tool: what the model is told about it, and how a call of it is planned."""

    name: str
    description: str
    schema: dict[str, Any]
    """The JSON Schema of its arguments."""
    plan: Callable[[str, ToolContext], Plan]
    """It takes the arguments as the model wrote them, and runs in a thread."""
    read_only: bool = False
    """It still runs after the host has refused an earlier call of the same reply."""
    needs_secret_scan: bool = True
    """Whether even an untainted run scans the workspace first. A file tool checks its own files."""
    works_on_project: bool = False
    """In a thread, it is given the thread's copy."""


def find_tool(specs: Sequence[ToolSpec], name: str) -> ToolSpec:
    """An unknown name gives a tool that cannot be planned, and says which there are."""
    by_name = {spec.name: spec for spec in specs}

    def missing(_arguments: str, _context: ToolContext) -> Plan:
        raise ToolError(f"There is no tool {name!r}. There are: {', '.join(by_name)}.")

    return by_name.get(name) or ToolSpec(name, "", {}, missing)


def spec_of(name: str, kind: type[_A], plan: Callable[[_A, ToolContext], Plan]) -> ToolSpec:
    """A tool whose arguments are checked before `plan` gets them."""

    def check_and_plan(arguments: str, context: ToolContext) -> Plan:
        try:
            checked = kind.model_validate_json(arguments or "{}")
        except ValidationError as error:
            problems = "; ".join(
                f"{'.'.join(map(str, each['loc']))[:80] or 'arguments'}: {each['msg']}"
                for each in error.errors()[:10]
            )
            raise ToolError(f"Nothing ran, because the arguments are wrong ({problems}).") from None
        return plan(checked, context)

    schema = kind.model_json_schema()
    for titled in (schema, *schema["properties"].values()):
        del titled["title"]
    return ToolSpec(name, schema.pop("description"), schema, check_and_plan)
