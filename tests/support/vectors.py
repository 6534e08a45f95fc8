"""Writes the sealed channel's test vectors: `cd tests && python -m support.vectors`.

They pin the wire format, so write them again only to add a case.
"""

import hashlib
import json

from noise.backends.default.keypairs import KeyPair25519

from moothall.sealed.batches import BatchSealer
from moothall.sealed.identity import RoomIdentity
from moothall.sealed.noise import Noise
from moothall.v1 import events_pb2 as ev
from moothall.v1.sealed_pb2 import Batch, Epoch, SealedBatch
from support import ROOT

PATH = ROOT / "tests/web/sealed_vectors.json"
_PIECE = 65518


def pattern(length):
    return bytes(n % 251 for n in range(length))


def fixed(noise, ephemeral):
    noise._handshake.e = KeyPair25519.from_private_bytes(ephemeral)
    return noise


def _secret(name):
    return hashlib.sha256(name.encode()).digest()


def _flipped(data, at=-1):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


def _links(room, code):
    link = f"https://relay.example.com/r/{room}#{code}"
    good = {
        link: "https://relay.example.com",
        f" <{link}>.\r\n": "https://relay.example.com",
        f"HTTP://[::1]:8470/r/{room.upper()}/#{code.upper()}": "http://[::1]:8470",
        f"https://example.com/r/a/path/r/{room}#{code}": "https://example.com/r/a/path",
    }
    bad = {
        "https://example.com": "not a Moothall link",
        link.partition("#")[0]: "lost its invite code",
        link[:-1]: "invite code, the part after #, is cut short",
        f"{link}#{code}": "invite code, the part after #, is cut short",
        link.replace(room, room[1:]): "room id is cut short",
        link.replace(room, f"1{room[1:]}"): "room id is cut short",
        link.replace("https", "ftp"): "not a relay's address",
        link.removeprefix("https://"): "not a relay's address",
    }
    return [
        *({"text": x, "link": {"relay": y, "room": room, "code": code}} for x, y in good.items()),
        *({"text": x, "error": y} for x, y in bad.items()),
    ]


def _keys(host, other):
    def case(name, room=host.room, **changes):
        fields = ("signing_key", "noise_key", "signature")
        keys = {each: getattr(host.keys, each) for each in fields} | changes
        return {"name": name, "room": room, **keys, "valid": room == host.room and not changes}

    claim = host.sign(b"moothall/1 relay claim\0", host.keys.noise_key)
    return [
        case("the room's own"),
        case("another room's", room=other.room),
        case("a swapped Noise key", noise_key=other.keys.noise_key),
        case("an altered signature", signature=_flipped(host.keys.signature, 0)),
        case("a signature for another purpose", signature=claim),
        case("none", signing_key=b"", noise_key=b"", signature=b""),
    ]


def _noise(host):
    names = ("guest_secret", "guest_ephemeral", "host_ephemeral")
    keys = {name: _secret(name) for name in names}

    def shake(room=host.room):
        guest = fixed(Noise(room, keys[names[0]], host.keys.noise_key), keys[names[1]])
        hostd = fixed(Noise(room, host.noise_secret), keys[names[2]])
        frames = [guest.handshake()]
        frames.append(hostd.handshake(frames[0]))
        frames.append(guest.handshake(frames[1]))
        hostd.handshake(frames[2])
        return guest, hostd, frames

    guest, hostd, frames = shake()
    sealed = [
        {"length": n, "frame_sha256": [hashlib.sha256(x).digest() for x in guest.seal(pattern(n))]}
        for n in (0, 5, _PIECE, _PIECE + 1, 2 * _PIECE + 7)
    ]
    pieces = (b"\0hello", b"\1in ", b"\1three ", b"\0pieces", b"\0")
    said = [hostd._noise.encrypt(piece) for piece in pieces]
    answer = frames[1]
    return {
        **keys,
        "handshake": frames,
        "bad_answers": {
            "an altered key": _flipped(answer, 0),
            "an altered tag": _flipped(answer),
            "cut short": answer[:40],
            "a key of low order": bytes(32) + answer[32:],
            "for another room": shake("a" * 26)[2][1],
        },
        "from_guest": sealed,
        "from_host": {"frames": said, "messages": [b"hello", None, None, b"in three pieces", b""]},
        "last_frame_fails": {
            "altered": [_flipped(said[0], 1)],
            "repeated": [said[0], said[0]],
            "with a piece dropped": [said[0], said[1], said[3]],
            "empty": [b""],
        },
    }


def _batches(host, other):
    # Above 2**32, so that every byte of the counter matters.
    epoch = {"id": _secret("epoch id")[:16], "key": _secret("epoch key"), "counter": 2**40 + 255}
    texts = ["first", "zweite \u00fc \U0001f642"]

    def frames(signer=host, **changes):
        sealer = BatchSealer(signer)
        sealer.epoch = Epoch(**epoch | changes)
        events = (ev.Event(chat_posted=ev.ChatPosted(text=text)) for text in texts)
        return [sealer.seal(Batch(events=[event])) for event in events]

    first, second = frames()
    altered, renumbered = SealedBatch.FromString(first), SealedBatch.FromString(second)
    altered.ciphertext = _flipped(altered.ciphertext, 0)
    renumbered.counter -= 1
    return {
        "epoch": epoch,
        "frames": [first, second],
        "chat_texts": texts,
        "last_frame_fails": {
            "altered": [altered.SerializeToString()],
            "renumbered": [renumbered.SerializeToString()],
            "repeated": [first, first],
            "after a dropped one": [second],
            "forged by a guest who holds the key": frames(other)[:1],
            "of another epoch": frames(id=bytes(16))[:1],
            "under another key": frames(key=bytes(32))[:1],
            "not a batch": [b"\xff"],
        },
    }


if __name__ == "__main__":
    host, other = RoomIdentity(_secret("host")), RoomIdentity(_secret("other"))
    vectors = {
        "about": "Bytes are hex. Byte n of a message given by its length is n mod 251.",
        "room": host.room,
        "signing_key": host.keys.signing_key,
        "noise_key": host.keys.noise_key,
        "noise_secret": host.noise_secret,
        "links": _links(host.room, host.invite_code(0)),
        "keys": _keys(host, other),
        "noise": _noise(host),
        "batches": _batches(host, other),
    }
    PATH.write_text(json.dumps(vectors, indent=2, default=lambda x: x.hex()) + "\n")
