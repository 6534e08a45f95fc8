"""The container engine, and the images that the tests run on it."""

import asyncio
import os
import subprocess
from functools import cache

import httpx

from support import ROOT

PYTHON = os.environ.get("PYTHON_IMAGE") or "python:3.12-slim"
REDIS = os.environ.get("REDIS_IMAGE") or "redis:7"
POSTGRES = os.environ.get("POSTGRES_IMAGE") or "postgres:15"
PROMETHEUS = os.environ.get("PROMETHEUS_IMAGE") or "prom/prometheus:v2.55.1"
RELAY = "moothall-relay:test"
HOSTD = "moothall-hostd:test"
DIRECTORY = "moothall-directory:test"
GATEWAY = "moothall-gateway:test"
PATIENCE = 60


def docker(*arguments, **options):
    """What the command printed. It must succeed."""
    command = ["docker", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, **options)
    assert done.returncode == 0, f"{' '.join(command)}\n{done.stdout}{done.stderr}"
    return done.stdout


def run_in(image, program, *arguments, options=()):
    confined = ("--rm", "--network=none", "--read-only", "--tmpfs=/tmp")
    return docker("run", *confined, *options, f"--entrypoint={program}", image, *arguments)


@cache
def answers():
    try:
        docker("version", timeout=20)
    except (AssertionError, OSError, subprocess.TimeoutExpired):
        return False
    return True


def images(tag):
    """The compose file's variables that name an image."""
    built = ("relay", "hostd", "directory", "gateway")
    return {f"{each.upper()}_IMAGE": f"moothall-{each}:{tag}" for each in built} | {
        "PYTHON_IMAGE": PYTHON,
        "REDIS_IMAGE": REDIS,
        "POSTGRES_IMAGE": POSTGRES,
        "PROMETHEUS_IMAGE": PROMETHEUS,
    }


def build_images(tag="test"):
    """Through the compose file, so that its `build` sections are tested too."""
    variables = images(tag) | {
        "BUILD_NETWORK": "host",
        "BUILD_CA_FILE": os.environ.get("SSL_CERT_FILE", ""),
    }
    docker("compose", "--env-file", os.devnull, "build", env=os.environ | variables)


async def eventually(look, what):
    """Polls, for what gives no event to wait on. Returns the first answer that is true."""
    deadline = asyncio.get_running_loop().time() + PATIENCE
    while True:
        try:
            if last := await look():
                return last
        except httpx.TransportError as error:
            last = error
        assert asyncio.get_running_loop().time() < deadline, f"never saw {what}: {last!r}"
        await asyncio.sleep(0.2)


async def get(url, **params):
    async with httpx.AsyncClient() as client:
        return await client.get(url, params=params)


async def query(prometheus, expression):
    async def is_ready():
        # Its port opens before its storage does, and it answers 503 meanwhile.
        return (await get(f"{prometheus}/-/ready")).status_code == 200

    await eventually(is_ready, "Prometheus to be ready")
    reply = (await get(f"{prometheus}/api/v1/query", query=expression)).json()
    assert reply["status"] == "success", (expression, reply)
    return reply["data"]["result"]
