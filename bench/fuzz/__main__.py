"""Fuzz with atheris: `python -m bench.fuzz [--seconds N] [TARGET[.CHECK]]...`

A target's checks share its seconds, which are of processor time. What they learn, their logs and
a failing input are kept in build/fuzz/. `--replay FILE` runs such an input again.
"""

import argparse
import importlib
import multiprocessing
import os
import sys
import traceback
from collections.abc import Sequence
from ctypes import c_long
from pathlib import Path
from random import Random

import atheris

from bench.fuzz import TARGETS
from bench.fuzz.check import GAP, Check
from bench.fuzz.shapes import RESHAPE, reshaped

_FOLDER = Path("build/fuzz")
_FINDING = "finding"
_OURS = ["moothall", *(f"moothall_{each}" for each in ("hostd", "relay", "gateway", "terminal"))]


def fuzz(check: Check, words: Sequence[bytes], folder: Path, seconds: int, runs: c_long) -> None:
    """It ends the process: with 0 once its processor time is used, or with 1 at a finding."""

    def attempt(data: bytes) -> None:
        runs.value += 1
        try:
            check.run(data)
        except BaseException:
            (folder / _FINDING).write_bytes(data)
            traceback.print_exc()
            os._exit(1)
        if sum(os.times()[:4]) > seconds:
            os._exit(0)

    def mutate(data: bytes, size: int, seed: int) -> bytes:
        random = Random(seed)
        # A corpus fills up with ways to be refused. Most faults lie next to what is accepted.
        if random.random() < 0.15:
            data = random.choice(check.seeds)[:size]
        if RESHAPE in data and random.random() < 0.5:
            return reshaped(data, random)[:size]
        return bytes(atheris.Mutate(data, size))

    corpus, dictionary = folder / "corpus", folder / "words"
    for number, seed in enumerate(check.seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    spelled = ("".join(f"\\x{byte:02x}" for byte in word) for word in (GAP, *words))
    dictionary.write_text("".join(f'"{word}"\n' for word in spelled))
    with (folder / "log").open("w") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    # libFuzzer itself keeps an input that hangs, or that crashes native code.
    flags = [f"-dict={dictionary}", f"-exact_artifact_path={folder / _FINDING}", "-timeout=120"]
    atheris.Setup(
        [sys.argv[0], *flags, "-max_len=2048", str(corpus)], attempt, custom_mutator=mutate
    )
    atheris.Fuzz()


def passes(name: str, check: Check, words: Sequence[bytes], seconds: int) -> bool:
    folder, runs = _FOLDER / name, multiprocessing.RawValue(c_long)
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    # A fork, since instrumenting the imports takes seconds.
    child = multiprocessing.get_context("fork").Process(
        target=fuzz, args=(check, words, folder, seconds, runs)
    )
    child.start()
    child.join()
    passed = child.exitcode == 0 and runs.value > 0
    verdict = f"in {seconds} s" if passed else f"FAILED: see {folder / 'log'}"
    print(f"{name:24}{runs.value:>10,} runs {verdict}", flush=True)
    if not passed and (folder / _FINDING).exists():
        print(f"  python -m bench.fuzz --replay {folder / _FINDING}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TARGET[.CHECK]", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=60, help="for each name (default: 60)")
    parser.add_argument("--replay", type=Path, metavar="FILE")
    given = parser.parse_args()
    if given.seconds < 1:
        parser.error("--seconds must be at least 1")
    if given.replay and not given.replay.is_file():
        parser.error(f"{given.replay} is not a file")
    names = [given.replay.resolve().parent.name] if given.replay else given.names or TARGETS

    chosen = []
    for name in names:
        target, _, only = name.partition(".")
        if target not in TARGETS:
            parser.error(f"{target} is not one of {', '.join(TARGETS)}")
        with atheris.instrument_imports(include=_OURS, exclude=["moothall.v1"]):
            module = importlib.import_module(f"bench.fuzz.{target}")
        checks = [each for each in module.CHECKS if only in ("", each.name)]
        if not checks:
            parser.error(f"{target} has {', '.join(each.name for each in module.CHECKS)}")
        seconds = max(given.seconds // len(checks), 1)
        chosen += [(f"{target}.{each.name}", each, module.WORDS, seconds) for each in checks]

    if given.replay:
        chosen[0][1].run(given.replay.read_bytes())
        print("It passes.")
        return 0
    failures = sum(not passes(*each) for each in chosen)
    return 1 if failures else 0


sys.exit(main())
