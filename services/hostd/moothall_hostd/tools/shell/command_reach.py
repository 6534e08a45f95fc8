"""Says what a sandboxed command can reach: on its card, and to the model if it fails."""

import re
from collections import Counter
from collections.abc import Collection
from posixpath import dirname

from moothall.errors import storable
from moothall.v1 import events_pb2 as ev
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.plan import Result, first_few

_MAX_NAMED = 20
_NO_NETWORK = (
    "\n[It ran in a sandbox, with no network but its own loopback and the proxy in $HTTPS_PROXY, "
    "which asks the host for each name.]"
)
_SOMETHING_IS_MISSING = re.compile(
    "No such file|No module named|ImportError|Cannot find (module|package)|ENOENT|could not read",
    re.IGNORECASE,
)


def for_the_card(context: ToolContext) -> ev.ApprovalRequested:
    """It blocks, and raises `Denied` if the sandbox cannot hold the command."""
    masked, tainted = context.hidden_from_commands(), context.workspace.tainted
    reach = context.sandbox.reach(network=False, masked=masked, tainted=tainted)
    facts = {}
    if context.sandbox.guards_workspace:
        made = context.scan.private_files.made_by_tainted_calls()
        facts = {
            "It cannot see these private files": context.private_to_commands(),
            "It can see these ignored files, which earlier calls made": made,
            "It cannot see these folders, which could not be checked for secrets": [
                context.workspace.show(folder) for folder in context.scan.latest.unscanned
            ],
        }
    sentences = (f"{fact}: {first_few(names)}." for fact, names in facts.items() if names)
    return ev.ApprovalRequested(reach=" ".join([reach.summary, *sentences]), warnings=reach.gaps)


def may_have_failed(result: Result) -> bool:
    """The exit status does not tell, since `pytest | tail` succeeds whatever pytest does."""
    return result.failed or bool(_SOMETHING_IS_MISSING.search(result.output))


def after_a_failure(context: ToolContext, *, network: bool) -> str:
    """What the sandbox kept from the command, as lines to add to its output. It blocks."""
    lines = "" if network else _NO_NETWORK
    hides = context.copy or context.sandbox.guards_workspace
    if hides and (private := context.private_to_commands()):
        lines += (
            f"\n[Private files were hidden from it: {_by_folder(private)}. "
            "If it needs any, name them in `private_files`, and the host is asked. "
            "Name all that it needs at once, or their folders.]"
        )
    return lines


def _by_folder(paths: Collection[str]) -> str:
    """Few enough names that one call can ask for all of a project's generated files."""
    full = {x: count for x, count in Counter(map(dirname, paths)).items() if x and count > 2}
    names = [f"{folder}/ ({count:,} files)" for folder, count in full.items()]
    names += (path for path in paths if dirname(path) not in full)
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return storable(", ".join(sorted(names)[:_MAX_NAMED])) + more
