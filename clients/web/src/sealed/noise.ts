// The initiator of Noise_XK_25519_ChaChaPoly_SHA256, named as in the Noise specification:
//
//   <- s
//   ...
//   -> e, es
//   <- e, ee
//   -> s, se

import { chacha20poly1305 } from "@noble/ciphers/chacha.js";
import { x25519 } from "@noble/curves/ed25519.js";
import { hkdf } from "@noble/hashes/hkdf.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { concatBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { RoomError, tampered } from "../errors";

// It is 32 bytes long, so it is the first hash as it stands.
const PROTOCOL = utf8ToBytes("Noise_XK_25519_ChaChaPoly_SHA256");
const EMPTY = new Uint8Array();
// Noise's limit, less its tag and our byte that says whether more of the message follows.
const PIECE_BYTES = 65535 - 16 - 1;
const FROM_HOST_BYTES = 4 << 20;

class CipherState {
  private count = 0n;

  constructor(private readonly key: Uint8Array) {}

  /** The cipher for the next message. */
  next(associated: Uint8Array = EMPTY) {
    const nonce = new Uint8Array(12);
    new DataView(nonce.buffer).setBigUint64(4, this.count++, true);
    return chacha20poly1305(this.key, nonce, associated);
  }
}

/** The guest's side of the Noise handshake. */
export class Handshake {
  /** What the guest sends first. */
  readonly first: Uint8Array;
  private hash: Uint8Array = PROTOCOL;
  private chainingKey: Uint8Array = PROTOCOL;

  /** `ephemeral` is 32 random bytes, never used again. */
  constructor(
    room: string,
    private readonly secret: Uint8Array,
    hostKey: Uint8Array,
    private readonly ephemeral: Uint8Array,
  ) {
    const ours = x25519.getPublicKey(ephemeral);
    for (const known of [utf8ToBytes(`moothall/1 ${room}`), hostKey, ours]) this.mixHash(known);
    this.first = concatBytes(ours, this.encryptAndHash(this.mixKey(ephemeral, hostKey), EMPTY));
  }

  /** Takes the host's answer. Gives the guest's last frame, and the channel. */
  finish(answer: Uint8Array): { last: Uint8Array; transport: Transport } {
    try {
      const [theirs, payload] = [answer.subarray(0, 32), answer.subarray(32)];
      this.mixHash(theirs);
      const cipher = this.mixKey(this.ephemeral, theirs);
      cipher.next(this.hash).decrypt(payload);
      this.mixHash(payload);
      const identity = this.encryptAndHash(cipher, x25519.getPublicKey(this.secret));
      const proof = this.encryptAndHash(this.mixKey(this.secret, theirs), EMPTY);
      const [sending, receiving] = this.derive(EMPTY);
      return {
        last: concatBytes(identity, proof),
        transport: new Transport(new CipherState(sending), new CipherState(receiving)),
      };
    } catch {
      throw tampered("The handshake failed");
    }
  }

  private mixHash(data: Uint8Array): void {
    this.hash = sha256(concatBytes(this.hash, data));
  }

  private mixKey(secret: Uint8Array, publicKey: Uint8Array): CipherState {
    const [chainingKey, key] = this.derive(x25519.getSharedSecret(secret, publicKey));
    this.chainingKey = chainingKey;
    return new CipherState(key);
  }

  private derive(material: Uint8Array): [Uint8Array, Uint8Array] {
    const both = hkdf(sha256, material, this.chainingKey, EMPTY, 64);
    return [both.slice(0, 32), both.slice(32)];
  }

  private encryptAndHash(cipher: CipherState, plain: Uint8Array): Uint8Array {
    const sealed = cipher.next(this.hash).encrypt(plain);
    this.mixHash(sealed);
    return sealed;
  }
}

/** Encrypts and decrypts after the handshake. After an error it is of no further use. */
export class Transport {
  private pieces: Uint8Array[] = [];
  private size = 0;

  constructor(
    private readonly sending: CipherState,
    private readonly receiving: CipherState,
  ) {}

  seal(message: Uint8Array): Uint8Array[] {
    const frames = [];
    for (let start = 0; start < (message.length || 1); start += PIECE_BYTES) {
      const end = start + PIECE_BYTES;
      const more = Uint8Array.of(end < message.length ? 1 : 0);
      frames.push(this.sending.next().encrypt(concatBytes(more, message.subarray(start, end))));
    }
    return frames;
  }

  /** The message that this frame completes, or nothing if more of it is to come. */
  open(frame: Uint8Array): Uint8Array | undefined {
    let piece: Uint8Array;
    try {
      piece = this.receiving.next().decrypt(frame);
    } catch {
      throw tampered("A frame was altered, repeated or out of order");
    }
    this.pieces.push(piece.subarray(1));
    this.size += piece.length - 1;
    if (this.size > FROM_HOST_BYTES) {
      throw new RoomError("The host sent a message that is too large.", "too_large");
    }
    if (piece[0] === 1) return undefined;
    this.size = 0;
    return concatBytes(...this.pieces.splice(0));
  }
}
