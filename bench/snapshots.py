"""What a snapshot of the workspace costs, beside `git status` in the same tree.

    python bench/snapshots.py

It fails if a snapshot after the first takes over three times as long as `git status`.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.undo.store import Store

SIZES, ROUNDS, EDITED, MOST = (5_000, 50_000), 15, 5, 3


def timed(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return (time.perf_counter() - began) * 1000


def measure(files: int, folder: Path) -> bool:
    root = folder / "project"
    paths = [root / f"part{n // 500}/module{n // 20}/file{n}.py" for n in range(files)]
    for number, path in enumerate([*paths, *(root / f"build/{n}.o" for n in range(500))]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 100)
    (root / ".gitignore").write_text("build/\n")

    def git(*arguments: str) -> None:
        subprocess.run(["git", *arguments], cwd=root, check=True, capture_output=True)

    # Git reads a file again while it is as new as the index, which would slow both sides.
    time.sleep(1.1)
    git("init")
    git("-c", "core.bigFileThreshold=1", "add", ".")
    git("-c", "user.name=b", "-c", "user.email=b@invalid", "-c", "gc.auto=0", "commit", "-qm", "b")
    store = Store(folder / "snapshots", Workspace(root, folder / "home"))
    first = timed(store.snapshot)
    times = defaultdict(list)
    for turn in range(ROUNDS):
        times["unchanged"].append(timed(store.snapshot))
        for path in paths[:: files // EDITED]:
            path.write_text(f"turn = {turn}\n" * (turn + 1))
        times["status"].append(timed(lambda: git("status")))
        times["edited"].append(timed(store.snapshot))
    status, unchanged, edited = (
        statistics.median(times[name]) for name in ("status", "unchanged", "edited")
    )
    later = (f"{each:.0f} ms ({each / status:.1f}x)" for each in (unchanged, edited))
    print(f"| {files:,} | {status:.0f} ms | {first / 1000:.1f} s | {' | '.join(later)} |")
    return max(unchanged, edited) <= MOST * status


def main() -> None:
    print(f"| Files | `git status` | First snapshot | Nothing changed | {EDITED} files changed |")
    print("|---|---|---|---|---|")
    within = True
    for files in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            within &= measure(files, Path(folder).resolve())
    sys.exit(0 if within else f"A snapshot took over {MOST} times as long as git status.")


if __name__ == "__main__":
    main()
