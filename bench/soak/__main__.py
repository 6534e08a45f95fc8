"""`PYTHONPATH=tests python -m bench.soak [--minutes N] [--calm N] [--seed N]`, with Docker."""

import argparse
import asyncio
import os
import secrets
import signal
import sys
from contextlib import AsyncExitStack

# gRPC reads these as it loads. Its fork handlers can hang a process that starts commands.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

from bench.soak.deployment import LOGS, TAG
from bench.soak.record import Record
from bench.soak.report import print_figures, print_verdict, save_samples
from bench.soak.run import Soak
from system.stack import engine


async def soak(minutes: float, calm: float, rounds: int, seed: int) -> Record:
    task = asyncio.current_task()
    assert task

    def stop() -> None:
        # A second signal must not cut the clearing up short.
        if not task.cancelling():
            print("Stopping, and removing the stack.", file=sys.stderr)
            task.cancel()

    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(each, stop)
    async with AsyncExitStack() as stack:
        return await Soak(stack, seed).run(60 * minutes, 60 * calm, rounds)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=15, help="of kills. Too few fail the run.")
    parser.add_argument("--calm", type=float, default=12, help="minutes of load after the kills")
    parser.add_argument("--rounds", type=int, default=2, help="the fewest kills of each service")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    given = parser.parse_args()
    if not engine.answers():
        sys.exit("The soak needs Docker, and no engine answers `docker version`.")
    print(f"Seed {given.seed}. Building the images, and starting the stack.", flush=True)
    try:
        engine.build_images(TAG)
        record = asyncio.run(soak(given.minutes, given.calm, given.rounds, given.seed))
    except (KeyboardInterrupt, asyncio.CancelledError):
        return 130
    print_figures(record)
    passed = print_verdict(record)
    save_samples(record, samples := LOGS.with_suffix(".csv"))
    print(f"\nThe services' logs are in {LOGS}, and their memory in {samples}.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
