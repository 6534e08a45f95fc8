"""Rewrites the paths that name one folder, so that they name another."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

# Linux reads no more of a script's first line, and knows no quoting there.
_MAX_SHEBANG_BYTES = 255
_PYTHON_SHEBANG = re.compile(rb"#!(/.*/python[\d.]*t?)( -\w+)?\n")


@dataclass(frozen=True)
class Redirect:
    """Paths that are `old`, or lie in it, become the same paths in `new`."""

    old: Path
    new: Path

    def reversed(self) -> "Redirect":
        return Redirect(self.new, self.old)

    def text(self, text: str) -> str:
        # /srv/app is neither the start of /srv/app2 nor the end of /backup/srv/app.
        whole = rf"(?<![\w.~-]){re.escape(str(self.old))}(?![\w.-])"
        return re.sub(whole, lambda _: str(self.new), text)

    def command(self, command: str) -> str:
        """It stays as it is if the new path would need quotes that the old one does without."""
        old, new = str(self.old), str(self.new)
        needs_quotes = shlex.quote(new) != new and shlex.quote(old) == old
        return command if needs_quotes else self.text(command)

    def file(self, content: bytes) -> bytes:
        """A binary file stays as it is, since a path of another length would corrupt it."""
        if b"\0" in content or bytes(self.old) not in content:
            return content
        changed = os.fsencode(self.text(os.fsdecode(content)))
        shebang = _PYTHON_SHEBANG.match(changed)
        if shebang and (b" " in shebang[1] or shebang.end() > _MAX_SHEBANG_BYTES):
            python = os.fsencode(shlex.quote(os.fsdecode(shebang[1]))) + (shebang[2] or b"")
            # To the shell these lines are a command, and to Python they are a string.
            start = b"#!/bin/sh\n''':'\nexec " + python + b' "$0" "$@"\n' + b"'''\n"
            return start + changed[shebang.end() :]
        return changed
