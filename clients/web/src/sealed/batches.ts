// Events for everyone: encrypted once under the epoch key, and signed by the host.

import { chacha20poly1305 } from "@noble/ciphers/chacha.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { concatBytes } from "@noble/hashes/utils.js";
import { decode, tampered } from "../errors";
import { type Batch, BatchSchema, type Epoch, SealedBatchSchema } from "../gen/sealed_pb";
import { isSigned } from "./identity";

/** Opens the batches of one epoch, each once and in order. */
export class BatchOpener {
  counter: bigint;

  constructor(
    private readonly signingKey: Uint8Array,
    private readonly epoch: Epoch,
  ) {
    this.counter = epoch.counter;
  }

  open(frame: Uint8Array): Batch {
    const sealed = decode(SealedBatchSchema, frame);
    const nonce = new Uint8Array(12);
    new DataView(nonce.buffer).setBigUint64(4, sealed.counter);
    // Every guest holds the epoch key, so only the signature shows that the host wrote this.
    const signed = concatBytes(this.epoch.id, nonce, sha256(sealed.ciphertext));
    if (!isSigned(this.signingKey, "batch", signed, sealed.signature)) {
      throw tampered("A batch of events was not signed by the host");
    }
    if (sealed.counter !== this.counter + 1n) {
      throw tampered("A batch of events was repeated, dropped or out of order");
    }
    let plain: Uint8Array;
    try {
      plain = chacha20poly1305(this.epoch.key, nonce).decrypt(sealed.ciphertext);
    } catch {
      throw tampered("A batch of events does not open");
    }
    this.counter = sealed.counter;
    return decode(BatchSchema, plain);
  }
}
