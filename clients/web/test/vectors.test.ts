// TypeScript's half of the vectors. tests/web/test_vectors.py reads the same file.

import assert from "node:assert/strict";
import { test } from "node:test";
import { create, toBinary } from "@bufbuild/protobuf";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex as hex, hexToBytes as raw } from "@noble/hashes/utils.js";
import vectors from "../../../tests/web/sealed_vectors.json";
import { JoinResponseSchema, RoomKeysSchema, type ToGuest } from "../src/gen/relay_pb";
import { EpochSchema } from "../src/gen/sealed_pb";
import { BatchOpener } from "../src/sealed/batches";
import { Channel } from "../src/sealed/channel";
import { checkKeys, roomId } from "../src/sealed/identity";
import { parseLink } from "../src/sealed/link";
import { Handshake } from "../src/sealed/noise";

const { room, noise, batches } = vectors;
const [first = "", answer = "", last = ""] = noise.handshake;
const TAMPERED = { reason: "tampered" };

function handshake() {
  const hostKey = raw(vectors.noise_key);
  return new Handshake(room, raw(noise.guest_secret), hostKey, raw(noise.guest_ephemeral));
}

function established() {
  return handshake().finish(raw(answer)).transport;
}

function opener() {
  const { id, key, counter } = batches.epoch;
  const epoch = create(EpochSchema, { id: raw(id), key: raw(key), counter: BigInt(counter) });
  return new BatchOpener(raw(vectors.signing_key), epoch);
}

function keysOf(each: (typeof vectors.keys)[number]) {
  return create(RoomKeysSchema, {
    signingKey: raw(each.signing_key),
    noiseKey: raw(each.noise_key),
    signature: raw(each.signature),
  });
}

test("links", () => {
  for (const { text, link, error = "" } of vectors.links) {
    if (link) assert.deepEqual(parseLink(text), link);
    else assert.throws(() => parseLink(text), { reason: "bad_link", message: new RegExp(error) });
  }
});

test("room keys", () => {
  assert.equal(roomId(raw(vectors.signing_key)), room);
  for (const each of vectors.keys) {
    if (each.valid) checkKeys(keysOf(each), each.room);
    else assert.throws(() => checkKeys(keysOf(each), each.room), TAMPERED, each.name);
  }
});

test("the handshake and split messages", () => {
  const guest = handshake();
  assert.equal(hex(guest.first), first);
  const finished = guest.finish(raw(answer));
  assert.equal(hex(finished.last), last);
  for (const { length, frame_sha256 } of noise.from_guest) {
    const frames = finished.transport.seal(Uint8Array.from({ length }, (_, n) => n % 251));
    assert.deepEqual(
      frames.map((frame) => hex(sha256(frame))),
      frame_sha256,
    );
  }
  const opened = noise.from_host.frames.map((frame) => finished.transport.open(raw(frame)));
  assert.deepEqual(
    opened.map((each) => (each ? hex(each) : null)),
    noise.from_host.messages,
  );
});

test("batches", () => {
  const reader = opener();
  const bodies = batches.frames.map((frame) => reader.open(raw(frame)).events[0]?.body);
  const texts = bodies.map((body) => body?.case === "chatPosted" && body.value.text);
  assert.deepEqual(texts, batches.chat_texts);
});

test("what was tampered with fails", () => {
  for (const [name, bad] of Object.entries(noise.bad_answers)) {
    assert.throws(() => handshake().finish(raw(bad)), TAMPERED, name);
  }
  for (const [start, cases] of [
    [established, noise],
    [opener, batches],
  ] as const) {
    for (const [name, frames] of Object.entries<string[]>(cases.last_frame_fails)) {
      const reader = start();
      for (const frame of frames.slice(0, -1)) reader.open(raw(frame));
      assert.throws(() => reader.open(raw(frames.at(-1) ?? "")), TAMPERED, name);
    }
  }
});

test("a channel says nothing to the wrong keys, and takes no batch before its key", () => {
  for (const each of vectors.keys) {
    const written: Uint8Array[] = [];
    const [secret, ephemeral] = [raw(noise.guest_secret), raw(noise.guest_ephemeral)];
    const channel = new Channel(each.room, secret, ephemeral, (bytes) => written.push(bytes));
    const give = (kind: ToGuest["kind"]) => [
      ...channel.receive(
        toBinary(JoinResponseSchema, create(JoinResponseSchema, { frames: [{ kind }] })),
      ),
    ];
    if (!each.valid) {
      assert.throws(() => give({ case: "keys", value: keysOf(each) }), TAMPERED);
      assert.deepEqual(written, []);
      continue;
    }
    give({ case: "keys", value: keysOf(each) });
    assert.deepEqual(give({ case: "noise", value: raw(answer) }), [{ kind: "established" }]);
    assert.throws(() => give({ case: "batch", value: raw(batches.frames[0] ?? "") }), TAMPERED);
  }
});
