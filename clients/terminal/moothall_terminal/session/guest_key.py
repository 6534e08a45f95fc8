"""The keys by which a guest who comes by link returns to a seat."""

import hashlib
import secrets
from contextlib import suppress

from moothall.errors import Malformed
from moothall.state.home import moothall_home, private_folder, write_private

KEY_FORMAT = "moothall-guest-key-1"


def guest_key(room: str, name: str) -> bytes:
    """One key for each room and name, so that a guest can return and rooms cannot be linked."""
    stem = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
    path = private_folder(moothall_home(), "seats", room) / f"{stem}.key"
    if not path.exists():
        write_private(path, f"{KEY_FORMAT} {secrets.token_hex(32)}\n")
    with suppress(ValueError):
        label, encoded = path.read_text(encoding="ascii").split()
        if label == KEY_FORMAT and len(key := bytes.fromhex(encoded)) == 32:
            return key
    raise Malformed(f"{path} is damaged, or from a later Moothall. Delete it to knock anew.")
