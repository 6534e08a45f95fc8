"""What many secrets cost: to learn, to learn one more, and to mask.

    python -m bench.many_secrets

Costs are in processor time, and the event loop's longest wait in real time. It fails if a new
value goes unmasked, or if learning it and masking the next text takes 20 ms.
"""

import asyncio
import base64
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.redaction.sources import learn_file

KEYS, MOST_MILLISECONDS = (0, 250, 400, 2000), 20
EDGE = "-----{} PRIVATE KEY-----\n"
NEW_VALUE = "cedar-L4ntern-8830-moss"


def milliseconds(job: Callable[[], object]) -> float:
    began = time.process_time()
    job()
    return (time.process_time() - began) * 1000


async def longest_wait(job: Callable[[], float]) -> tuple[float, float]:
    """What a job in another thread returns, and the most milliseconds that it kept the loop."""
    working, longest = asyncio.ensure_future(asyncio.to_thread(job)), 0.0
    while not working.done():
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - began)
    return working.result(), longest * 1000


def measure(keys: int, folder: Path, code: str) -> bool:
    redactor, files = Redactor(), [folder / f"{number}.pem" for number in range(keys)]
    for number, file in enumerate(files):
        body = base64.encodebytes(random.Random(number).randbytes(2400)).decode()
        file.write_text(EDGE.format("BEGIN") + body + EDGE.format("END"))
    (env := folder / ".env").write_text(f"API_TOKEN={NEW_VALUE}\nDB_PASSWORD=shop\n")

    def learn_keys() -> None:
        for file in files:
            learn_file(redactor, file)
        redactor.redact("")

    def learn_one_more() -> None:
        learn_file(redactor, env)
        redactor.redact("Hello")

    learning, wait = asyncio.run(longest_wait(lambda: milliseconds(learn_keys)))
    one_more = milliseconds(learn_one_more)
    speed = len(code) / 1000 / milliseconds(lambda: redactor.redact(code))
    is_masked = NEW_VALUE not in redactor.redact(NEW_VALUE)
    print(
        f"{keys:>5} keys: learned in {learning:>6,.0f} ms, holding the loop {wait:.0f} ms at most; "
        f"one more file in {one_more:.1f} ms, "
        f"{'masked' if is_masked else 'NOT MASKED'}; code is masked at {speed:.1f} MB/s"
    )
    return is_masked and one_more < MOST_MILLISECONDS


def main() -> int:
    services = Path(__file__).parents[1] / "services"
    code = "".join(path.read_text() for path in sorted(services.rglob("*.py")))
    with tempfile.TemporaryDirectory() as folder:
        passed = [measure(keys, Path(folder), code) for keys in KEYS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
