"""The flags that choose how a room is shown."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from moothall.cli.flags import Json

Plain = Annotated[bool, Parameter(help="Use line mode, and not the full-screen app.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Display:
    """The flags of `host`, `attach` and `join` that choose the frontend."""

    json: Json = False
    plain: Plain = False
    all_threads: bool = False
    """With --json, give every thread's live events, and not only the main thread's."""
