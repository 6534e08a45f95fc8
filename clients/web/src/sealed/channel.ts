// A guest's end of one sealed connection, as bytes in and bytes out.

import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { decode, tampered } from "../errors";
import type { Event } from "../gen/events_pb";
import { JoinRequestSchema, JoinResponseSchema, type ToGuest } from "../gen/relay_pb";
import { GuestMessageSchema, type HostMessage, HostMessageSchema } from "../gen/sealed_pb";
import { BatchOpener } from "./batches";
import { checkKeys } from "./identity";
import { Handshake, type Transport } from "./noise";

export type Arrival =
  | { kind: "established" }
  | { kind: "batch"; events: Event[] }
  | { kind: "message"; message: HostMessage };

/** The sealed channel to the host, with no I/O: bytes in, messages and batches out. */
export class Channel {
  private signingKey: Uint8Array = new Uint8Array();
  private handshake?: Handshake;
  private transport?: Transport;
  private batches?: BatchOpener;

  constructor(
    private readonly room: string,
    private readonly secret: Uint8Array,
    private readonly ephemeral: Uint8Array,
    private readonly write: (bytes: Uint8Array<ArrayBuffer>) => void,
  ) {}

  start(): void {
    this.request({ room: this.room });
  }

  send(message: MessageInitShape<typeof GuestMessageSchema>): void {
    if (!this.transport) throw new Error("The handshake has not ended.");
    const plain = toBinary(GuestMessageSchema, create(GuestMessageSchema, message));
    this.request({ frames: this.transport.seal(plain) });
  }

  /** Takes one message of the relay's. After an error the channel is of no further use. */
  *receive(bytes: Uint8Array): Generator<Arrival> {
    for (const { kind } of decode(JoinResponseSchema, bytes).frames) {
      if (!this.transport) {
        if (this.shake(kind)) yield { kind: "established" };
      } else if (kind.case === "batch") {
        if (!this.batches) throw tampered("A batch of events came before its key");
        yield { kind: "batch", events: this.batches.open(kind.value).events };
      } else if (kind.case === "noise") {
        const plain = this.transport.open(kind.value);
        if (plain) yield { kind: "message", message: this.read(plain) };
      } else {
        throw tampered("A frame was out of place");
      }
    }
  }

  private shake(frame: ToGuest["kind"]): boolean {
    if (!this.handshake && frame.case === "keys") {
      checkKeys(frame.value, this.room);
      this.signingKey = frame.value.signingKey;
      this.handshake = new Handshake(this.room, this.secret, frame.value.noiseKey, this.ephemeral);
      this.request({ frames: [this.handshake.first] });
      return false;
    }
    if (!this.handshake || frame.case !== "noise") throw tampered("The handshake was interrupted");
    const { last, transport } = this.handshake.finish(frame.value);
    this.transport = transport;
    this.request({ frames: [last] });
    return true;
  }

  private read(plain: Uint8Array): HostMessage {
    const message = decode(HostMessageSchema, plain);
    if (message.afterBatch !== undefined && message.afterBatch !== this.batches?.counter) {
      throw tampered("A batch of events was dropped or out of order");
    }
    if (message.kind.case === "epoch") {
      this.batches = new BatchOpener(this.signingKey, message.kind.value);
    }
    return message;
  }

  private request(fields: MessageInitShape<typeof JoinRequestSchema>): void {
    this.write(toBinary(JoinRequestSchema, create(JoinRequestSchema, fields)));
  }
}
