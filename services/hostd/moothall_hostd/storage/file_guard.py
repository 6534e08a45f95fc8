"""Notices when a log's files are not as their one writer left them.

SQLite goes on committing into a file that has been deleted. And it takes a write-ahead log that
was cut or lost for one that ended there, which leaves a history that is whole, signed and short.
"""

import os
from contextlib import suppress
from pathlib import Path

_Stamp = tuple[int, int, int]
_GONE: _Stamp = 0, 0, 0


def last_stored(log: Path) -> int:
    """How many records the log must hold. It is 0 once the log has been closed in good order."""
    try:
        noted = Path(f"{log}-last").read_bytes()
    except OSError:
        return 0
    # The note is never synced, so a power cut can leave anything in it.
    return int.from_bytes(noted[:8], "big") if noted[:8] == noted[8:] else 0


class FileGuard:
    """Notices if another program deletes, replaces or changes a log's files."""

    def __init__(self, log: Path, seq: int) -> None:
        """SQLite has the log open, so its write-ahead log is there."""
        self._log, self._wal = bytes(log), bytes(log) + b"-wal"
        self._note_path = Path(f"{log}-last")
        self._note = os.open(self._note_path, os.O_WRONLY | os.O_CREAT, 0o600)
        self._left = self._stamps()
        self._write_note(seq)

    def is_untouched(self) -> bool:
        return self._stamps() == self._left

    def only_times_changed(self) -> bool:
        """Whether the files are the same ones, of the same sizes, with other modification times.

        `touch` does that, and so does an overwrite. Only their content can tell which it was.
        """
        now = self._stamps()
        return now != self._left and [x[:2] for x in now] == [x[:2] for x in self._left]

    def committed(self, seq: int) -> bool:
        """Whether the commit went into the files that a restart would open."""
        log, wal = now = self._stamps()
        if (log[0], wal[0]) != (self._left[0][0], self._left[1][0]):
            return False
        self._left = now
        self._write_note(seq)
        return True

    def lost_only_the_wal(self) -> bool:
        return self._stamps() == (self._left[0], _GONE)

    def release(self, *, in_good_order: bool) -> None:
        """After SQLite has closed the log."""
        os.close(self._note)
        # With all in one file again, an older copy of that file may be put in its place.
        if in_good_order and _stamp(self._wal) == _GONE:
            self._note_path.unlink(missing_ok=True)

    def _stamps(self) -> tuple[_Stamp, _Stamp]:
        return _stamp(self._log), _stamp(self._wal)

    def _write_note(self, seq: int) -> None:
        # A note that lags behind the log does no harm.
        with suppress(OSError):
            os.pwrite(self._note, seq.to_bytes(8, "big") * 2, 0)


def _stamp(path: bytes) -> _Stamp:
    try:
        found = os.stat(path)  # noqa: PTH116 - this is on the path of every commit
    except OSError:
        return _GONE
    return found.st_ino, found.st_size, found.st_mtime_ns
