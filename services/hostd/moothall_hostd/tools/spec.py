"""A tool as one request offers it to the model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from moothall_hostd.errors import ToolError
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.plan import Plan

Planner = Callable[[str, ToolContext], Plan]
"""It takes the arguments as the model wrote them, and runs in a thread."""
_Arguments = TypeVar("_Arguments", bound=BaseModel)


@dataclass(frozen=True)
class ToolSpec:
    """A tool: what the model is told about it, and how a call of it is planned."""

    name: str
    description: str
    schema: dict[str, Any]
    """The JSON Schema of its arguments."""
    plan: Planner
    read_only: bool = False
    """It still runs after the host has refused an earlier call of the same reply."""
    needs_secret_scan: bool = True
    """Whether even an untainted run scans the workspace first. A file tool checks its own files."""


def spec_of(name: str, arguments: type[BaseModel], plan: Planner) -> ToolSpec:
    """The class's docstring is the description."""
    schema = arguments.model_json_schema()
    for titled in (schema, *schema["properties"].values()):
        del titled["title"]
    return ToolSpec(name, schema.pop("description"), schema, plan)


def checked(kind: type[_Arguments], arguments: str) -> _Arguments:
    try:
        return kind.model_validate_json(arguments or "{}")
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, each['loc']))[:80] or 'arguments'}: {each['msg']}"
            for each in error.errors()[:10]
        )
        raise ToolError(f"Nothing ran, because the arguments are wrong ({problems}).") from None
