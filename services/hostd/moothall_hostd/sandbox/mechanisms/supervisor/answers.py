"""What the supervisor does for each of the four calls."""

import errno
import os
import select
import socket
import threading
import time
from contextlib import suppress

from moothall_hostd.sandbox.mechanisms.supervisor.attributes import NUMBERS, Attributes
from moothall_hostd.sandbox.mechanisms.supervisor.calls import Call, failure, libc
from moothall_hostd.sandbox.mechanisms.supervisor.loopback import (
    hand_over,
    listen,
    pack,
    parse,
    serves,
)
from moothall_hostd.sandbox.mechanisms.supervisor.table import Kept, Table
from moothall_hostd.sandbox.mechanisms.supervisor.unix import bind, find_server, path_in

_TYPE_MASK = 0xF
_TIDY_SECONDS = 0.25
_CONNECTED_TYPES = (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)


class Supervisor:
    """With `internet`, it holds back only Unix sockets. The channel leads to the proxy."""

    def __init__(self, *, internet: bool, channel: socket.socket | None, proxy_port: int) -> None:
        self._internet = internet
        self._channel, self._proxy = channel, ("127.0.0.1", proxy_port)
        self._table = Table()

    def serve(self, listener: int, numbers: list[int], attributes: Attributes) -> None:
        steps = self._socket, self._bind, self._listen, self._connect
        handlers = dict(zip(numbers, steps, strict=True))
        handlers |= dict.fromkeys(NUMBERS, attributes.answer)
        waiting, tidy_at = select.poll(), 0.0
        waiting.register(listener, select.POLLIN)
        while True:
            if waiting.poll(_TIDY_SECONDS * 1000 if self._table else None):
                with suppress(FileNotFoundError, InterruptedError):  # The call was given up.
                    call = Call(listener)
                    try:
                        handlers[call.number](call)
                    except Exception as error:
                        call.answer(getattr(error, "errno", None) or errno.EINVAL)
            if time.monotonic() > tidy_at:
                self._table.drop_closed()
                tidy_at = time.monotonic() + _TIDY_SECONDS

    def _is_confined(self, family: int) -> bool:
        return family != socket.AF_UNIX and not self._internet

    def _socket(self, call: Call) -> None:
        family, kind, protocol = map(call.integer, range(3))
        is_tcp = kind & _TYPE_MASK == socket.SOCK_STREAM and protocol in (0, socket.IPPROTO_TCP)
        if self._is_confined(family) and not is_tcp:
            raise failure(errno.EPERM)
        made = socket.socket(fileno=libc("socket", family, kind, protocol))
        if self._is_confined(family):
            # No other machine can then connect to it. Undoing this takes a capability.
            made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        descriptor = call.answer_with(made.fileno(), kind & os.O_CLOEXEC)
        self._table.add(Kept(made, f"{call.process}/fd/{descriptor}"))

    def _bind(self, call: Call) -> None:
        kept, address = self._table.find(call, errno.EINVAL), call.address()
        self._table.bound()
        if self._is_confined(kept.socket.family):
            parse(address, kept.socket, errno.EADDRNOTAVAIL)
        if kept.socket.family == socket.AF_UNIX and (path := path_in(address)):
            bind(kept, path, call.process)
        else:
            libc("bind", kept.socket.fileno(), address, len(address))
        kept.is_bound = True
        call.answer()

    def _listen(self, call: Call) -> None:
        kept = self._table.find(call, errno.EINVAL)
        if self._is_confined(kept.socket.family):
            listen(kept, call.integer(1))
        else:
            libc("listen", kept.socket.fileno(), call.integer(1))
        kept.is_bound = True
        call.answer()

    def _connect(self, call: Call) -> None:
        kept, address = self._table.find(call, errno.EISCONN), call.address()
        own, bound = kept.socket, self._table.bound()
        held: object = None
        if own.family == socket.AF_UNIX:
            held, address = find_server(own, address, call.process, bound)
        elif self._is_confined(own.family):
            host, port = parse(address, own, errno.ENETUNREACH)
            if self._channel and (host, port) == self._proxy:
                hand_over(own, self._channel)
                self._table.drop(kept)
                call.answer()
                return
            held = next((each.reservation for each in bound if serves(each, host, port)), None)
            if not held:
                raise failure(errno.ECONNREFUSED)
            address = pack(own, host, port)
        threading.Thread(target=self._finish_connect, args=(call, kept, address, held)).start()

    def _finish_connect(self, call: Call, kept: Kept, address: bytes, _held: object) -> None:
        """It may block. What keeps the address the command's own is held until it is done."""
        try:
            libc("connect", kept.socket.fileno(), address, len(address))
            call.answer()
        except OSError as error:
            call.answer(error.errno or errno.EINVAL)
            if error.errno == errno.EINPROGRESS:
                waiting = select.poll()
                waiting.register(kept.socket, select.POLLOUT)
                waiting.poll()
        # A copy would keep the connection open after the command has closed it.
        with suppress(OSError):
            if kept.socket.type in _CONNECTED_TYPES:
                kept.socket.getpeername()
                self._table.drop(kept)
