// How anyone checks a room's keys against its id.

import { ed25519 } from "@noble/curves/ed25519.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { concatBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { tampered } from "../errors";
import type { RoomKeys } from "../gen/relay_pb";

const BASE32 = "abcdefghijklmnopqrstuvwxyz234567";

/** The first 128 bits of the key's hash, in lower-case base32. */
export function roomId(signingKey: Uint8Array): string {
  const bytes = sha256(signingKey).subarray(0, 16);
  const bits = Array.from(bytes, (byte) => byte.toString(2).padStart(8, "0")).join("");
  return `${bits}00`.replace(/.{5}/g, (five) => BASE32.charAt(Number.parseInt(five, 2)));
}

export function isSigned(
  signingKey: Uint8Array,
  purpose: "noise key" | "batch",
  data: Uint8Array,
  signature: Uint8Array,
): boolean {
  const signed = concatBytes(utf8ToBytes(`moothall/1 ${purpose}\0`), data);
  try {
    return ed25519.verify(signature, signed, signingKey, { zip215: false });
  } catch {
    return false;
  }
}

export function checkKeys(keys: RoomKeys, room: string): void {
  const signed = isSigned(keys.signingKey, "noise key", keys.noiseKey, keys.signature);
  if (!signed || roomId(keys.signingKey) !== room) {
    throw tampered("The keys that were offered are not this room's");
  }
}
