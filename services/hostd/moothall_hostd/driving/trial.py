"""Starts an agent as a room would, for `moothall doctor`, and prompts it with nothing."""

import asyncio
import os
import tempfile
from pathlib import Path

from moothall.clock import SYSTEM_CLOCK
from moothall.errors import Restricted
from moothall.tasks import race
from moothall_hostd.driving.kinds import Kind
from moothall_hostd.driving.session import Session
from moothall_hostd.sandbox.view import Site
from moothall_hostd.secrecy.redactor import Redactor
from moothall_hostd.secrecy.sources import learn_environment

_START_SECONDS = 60


async def try_agent(kind: Kind, site: Site) -> str:
    """Its version."""
    session = Session(kind, site, SYSTEM_CLOCK, "Say nothing.", ())
    with tempfile.TemporaryDirectory(prefix="moothall-") as folder:
        await race(session.live(Path(folder)), session.ready.wait(), asyncio.sleep(_START_SECONDS))
    if session.ready.is_set():
        return session.version
    if session.error and session.error.reason != "agent_died":
        raise session.error
    redactor = Redactor()
    learn_environment(redactor, os.environ)
    said = " ".join(redactor.redact(session.complaint.decode(errors="replace")).split())[-300:]
    raise Restricted(
        f"{kind.name} ended, or took over {_START_SECONDS} s to start, and said {said!r}. "
        f"Run `npm install -g {kind.package}` again, with Node.js 22 or newer."
    )
