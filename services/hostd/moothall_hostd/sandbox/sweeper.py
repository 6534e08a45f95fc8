"""Removes what a command must not leave.

If hostd is killed, this runs alone, on the standard library, with the arguments of `sweep`.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

_DYING_SECONDS = 1


def sweep(scratch: Path, *strays: Path) -> None:
    """`strays` are real paths at which no file may be left."""
    for path in strays:
        if os.path.realpath(path.parent) == str(path.parent):
            with suppress(OSError):
                path.unlink()
    # Unlike shutil, these cope with any depth and any mode, and follow no link.
    remove = ["/bin/rm", "-rf", str(scratch)]
    if subprocess.call(remove, stderr=subprocess.DEVNULL):
        subprocess.call(["/bin/chmod", "-R", "u+rwX", scratch], stderr=subprocess.DEVNULL)
        subprocess.call(remove, stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    sweep(*map(Path, sys.argv[1:]))
    # The command is killed on the same cue, and may have had the last word.
    time.sleep(_DYING_SECONDS)
    sweep(*map(Path, sys.argv[1:]))
