"""What `os` lacks for replacing a file: renames that overwrite nothing, and leases.

Names are relative to an open folder.
"""

import ctypes
import errno
import fcntl
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_libc = ctypes.CDLL(None, use_errno=True)
# Linux's renameat2 and macOS's renameatx_np take the same arguments.
_rename = getattr(_libc, "renameat2", None) or getattr(_libc, "renameatx_np", None)
_EXCHANGE, _NO_REPLACE = 2, 4 if sys.platform == "darwin" else 1
_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}
# NFS and SMB, by statfs. They refuse a lease for reasons of their own.
_NETWORK_FILE_SYSTEMS = {0x6969, 0xFF534D42, 0xFE534D42}


def exchange(folder: int, one: str, other: str) -> bool:
    """Swaps two names in one step. False if the file system cannot."""
    return _rename_with(_EXCHANGE, folder, one, other)


def rename_to_new(folder: int, old: str, new: str) -> None:
    """Raises `FileExistsError` if the new name is taken."""
    if _rename_with(_NO_REPLACE, folder, old, new):
        return
    try:
        os.link(old, new, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
    except OSError as error:
        if error.errno not in _UNSUPPORTED | {errno.EPERM}:
            raise
        # With no hard links either, the name is claimed by an empty file.
        os.close(os.open(new, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600, dir_fd=folder))
        os.rename(old, new, src_dir_fd=folder, dst_dir_fd=folder)
    else:
        os.unlink(old, dir_fd=folder)


@contextmanager
def read_lease(file: int) -> Iterator[bool]:
    """Makes any program that opens the file for writing wait. False if one has it open already.

    Only Linux has leases, for the user's own files on a local disk. Elsewhere this is always true.
    """
    if sys.platform != "linux":
        yield True
        return
    try:
        # A writer that comes during the lease sends a signal. SIGIO would end this process.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        has_writer = False
    except OSError as error:
        has_writer = error.errno == errno.EAGAIN and not _is_on_network(file)
    try:
        yield not has_writer
    finally:
        with suppress(OSError):
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)


def _is_on_network(file: int) -> bool:
    statfs = (ctypes.c_ulong * 32)()
    _libc.fstatfs(file, statfs)
    return statfs[0] in _NETWORK_FILE_SYSTEMS


def _rename_with(flag: int, folder: int, old: str, new: str) -> bool:
    if _rename is None:
        return False
    if _rename(folder, os.fsencode(old), folder, os.fsencode(new), flag) == 0:
        return True
    if (code := ctypes.get_errno()) in _UNSUPPORTED:
        return False
    raise OSError(code, os.strerror(code), new)
