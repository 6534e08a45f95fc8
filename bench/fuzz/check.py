"""A property of a parser, and how the fuzzer's bytes become its input."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

GAP = b"\xff\xfe"
"""It parts an input. Unlike a length, it survives a change to what it parts."""
_MAX_PARTS = 12
_MAX_SECONDS = 2.0
_SHORT, _LONG = 2_000, 32_000


@dataclass(frozen=True)
class Check:
    holds: Callable[[bytes], None]
    """Whatever it raises is a finding."""
    seeds: Sequence[bytes]

    @property
    def name(self) -> str:
        return self.holds.__name__

    def run(self, data: bytes) -> None:
        seconds = _cost(lambda: self.holds(data))
        # A check of growth is slow by design, and has its own limit.
        assert seconds < _MAX_SECONDS or self.name == "growth", f"it took {seconds:.1f} s"


def parts(data: bytes, count: int = 0) -> list[bytes]:
    """Exactly `count` of them, if it is given."""
    if count:
        return [*data.split(GAP, count - 1), *[b""] * count][:count]
    return data.split(GAP)[:_MAX_PARTS]


def joined(*pieces: bytes | str) -> bytes:
    return GAP.join(each.encode() if isinstance(each, str) else each for each in pieces)


def text_of(data: bytes) -> str:
    """As Python reads a command line: what is not UTF-8 becomes lone surrogates."""
    return data.decode(errors="surrogateescape")


def encoded(texts: Iterable[str]) -> list[bytes]:
    return [each.encode() for each in texts]


def altered(original: bytes, edit: bytes) -> bytes:
    """For what differs from run to run. An edit is a place, a length to cut, and bits to flip."""
    at, cut = edit.ljust(2, b"\0")[:2]
    at %= len(original) + 1
    rest, mask = original[at + cut :], edit[2:]
    flipped = bytes(a ^ b for a, b in zip(rest.ljust(len(mask), b"\0"), mask, strict=False))
    return original[:at] + flipped + rest[len(mask) :]


def check_growth(read: Callable[[str], object], data: bytes) -> None:
    """Repeats the second and fourth of five parts, which the fuzzer's short inputs never would."""
    start, opening, middle, closing, end = map(text_of, parts(data[:200], 5))

    def cost(size: int) -> float:
        times = size // (len(opening + closing) or size)
        return _cost(lambda: read(start + opening * times + middle + closing * times + end))

    def is_steep() -> bool:
        # For 16 times the text, linear is 16 times the work and quadratic 256.
        return (long := cost(_LONG)) > 0.25 and long > 64 * cost(_SHORT)

    assert not (is_steep() and is_steep()), "its time grows much faster than its length"


def _cost(work: Callable[[], object]) -> float:
    began = time.thread_time()
    work()
    return time.thread_time() - began
