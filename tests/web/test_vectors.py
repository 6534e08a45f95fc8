"""Python's half of the vectors. clients/web/test/vectors.test.ts reads the same file."""

import hashlib
import json
import subprocess

import pytest

from moothall.errors import Invalid, Malformed
from moothall.link import Link
from moothall.sealed.batches import BatchOpener
from moothall.sealed.identity import check_keys, room_id
from moothall.sealed.noise import Noise
from moothall.v1.relay_pb2 import RoomKeys
from moothall.v1.sealed_pb2 import Epoch
from support import ROOT
from support.vectors import PATH, fixed, pattern

WEB = ROOT / "clients/web"
VECTORS = json.loads(PATH.read_text())
ROOM, NOISE, BATCHES = VECTORS["room"], VECTORS["noise"], VECTORS["batches"]
raw = bytes.fromhex


def guest_after_first_frame():
    guest = Noise(ROOM, raw(NOISE["guest_secret"]), raw(VECTORS["noise_key"]))
    assert fixed(guest, raw(NOISE["guest_ephemeral"])).handshake().hex() == NOISE["handshake"][0]
    return guest


def established():
    guest = guest_after_first_frame()
    assert guest.handshake(raw(NOISE["handshake"][1])).hex() == NOISE["handshake"][2]
    return guest


def opener():
    given = BATCHES["epoch"]
    epoch = Epoch(id=raw(given["id"]), key=raw(given["key"]), counter=given["counter"])
    return BatchOpener(raw(VECTORS["signing_key"]), epoch)


def test_links():
    for case in VECTORS["links"]:
        if "link" in case:
            assert Link.parse(case["text"]) == Link(**case["link"])
        else:
            with pytest.raises(Invalid, match=case["error"]):
                Link.parse(case["text"])


def test_room_keys():
    assert room_id(raw(VECTORS["signing_key"])) == ROOM
    for case in VECTORS["keys"]:
        keys = RoomKeys(**{x: raw(case[x]) for x in ("signing_key", "noise_key", "signature")})
        if case["valid"]:
            check_keys(keys, case["room"])
        else:
            with pytest.raises(Malformed):
                check_keys(keys, case["room"])


def test_the_handshake_and_split_messages_from_both_ends():
    guest = established()
    host = fixed(Noise(ROOM, raw(VECTORS["noise_secret"])), raw(NOISE["host_ephemeral"]))
    assert host.handshake(raw(NOISE["handshake"][0])).hex() == NOISE["handshake"][1]
    host.handshake(raw(NOISE["handshake"][2]))
    for case in NOISE["from_guest"]:
        frames = list(guest.seal(pattern(case["length"])))
        assert [hashlib.sha256(x).hexdigest() for x in frames] == case["frame_sha256"]
        assert [host.open(x) for x in frames][-1] == pattern(case["length"])
    opened = [guest.open(raw(x)) for x in NOISE["from_host"]["frames"]]
    assert [x if x is None else x.hex() for x in opened] == NOISE["from_host"]["messages"]


def test_batches():
    batches = opener()
    texts = [batches.open(raw(x)).events[0].chat_posted.text for x in BATCHES["frames"]]
    assert texts == BATCHES["chat_texts"]


def test_what_was_tampered_with_fails():
    for answer in NOISE["bad_answers"].values():
        with pytest.raises(Malformed):
            guest_after_first_frame().handshake(raw(answer))
    for start, cases in ((established, NOISE), (opener, BATCHES)):
        for *sound, last in cases["last_frame_fails"].values():
            reader = start()
            for frame in sound:
                reader.open(raw(frame))
            with pytest.raises(Malformed):
                reader.open(raw(last))


@pytest.mark.needs("npm")
def test_the_typescript_tests_pass():
    done = subprocess.run(["npm", "test"], cwd=WEB, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "what was tampered with fails" in done.stdout


def test_the_lock_file_names_no_download_address():
    packages = json.loads((WEB / "package-lock.json").read_text())["packages"]
    assert [name for name, package in packages.items() if "resolved" in package] == []
