"""Runs one scenario: `python -m bench.speed.scenario paced --guests 50`.

It prints one line of JSON. It fails if a check does, or after twenty minutes.
"""

import argparse
import asyncio
import inspect
import json
import resource
from collections.abc import Awaitable, Callable
from typing import Any

from bench.speed.calls import unary
from bench.speed.holding import crowd, idle
from bench.speed.joining import history, link, startup
from bench.speed.streaming import fanout, paced
from moothall.cli import process

_SCENARIOS: tuple[Callable[..., Awaitable[dict[str, float]]], ...] = (
    fanout,
    paced,
    history,
    idle,
    startup,
    link,
    unary,
    crowd,
)
_WAYS = ("grpc", "websocket", "two-nodes", "http-model")
_DEADLINE_SECONDS = 1200


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for scenario in _SCENARIOS:
        command = commands.add_parser(scenario.__name__)
        command.set_defaults(scenario=scenario)
        for name, option in inspect.signature(scenario).parameters.items():
            command.add_argument(
                f"--{name.replace('_', '-')}",
                type=option.annotation,
                default=option.default,
                choices=_WAYS if name == "way" else None,
            )
    return parser


async def _run(scenario: Callable[..., Awaitable[dict[str, float]]], **options: Any) -> None:
    async with asyncio.timeout(_DEADLINE_SECONDS):
        result = await scenario(**options)
    rounded = {name: round(value, 3) for name, value in result.items()}
    print(json.dumps({"scenario": scenario.__name__} | options | rounded))


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    process.run(_run(**vars(_parser().parse_args())), json=False)
