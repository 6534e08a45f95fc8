"""Logs as JSON lines on standard error: ours, and those of the libraries that we use."""

import logging
import re
import sys

import structlog
from structlog.typing import Processor

# Our tokens and passes, a password in an address, and a link's invite code.
_SECRETS = re.compile(r"mhp?1\.[\w.-]+|(?<=://)[^/\s@\"]*(?=@)|(?<=/r/[a-z2-7]{26}#)[a-z2-7]+")


class _Formatter(structlog.stdlib.ProcessorFormatter):
    def format(self, record: logging.LogRecord) -> str:
        return _SECRETS.sub("[hidden]", super().format(record))


def log_to_stderr() -> None:
    steps: list[Processor] = [
        structlog.stdlib.ProcessorFormatter.remove_processors_meta,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(),
    ]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(processors=steps))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("moothall").setLevel(logging.INFO)
    # Its warnings are of a peer's bad request or hang-up: no fault of ours, and theirs to flood.
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
    # Likewise, and it quotes the request. What fails behind it, the checkpoint logs.
    logging.getLogger("a2a").setLevel(logging.CRITICAL)
    # The MCP client would quote what a server sent, unredacted. Its session logs as "client".
    for name in ("mcp.client", "client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    structlog.configure(
        processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("moothall"),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
