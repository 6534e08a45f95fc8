// One sealed connection, over the relay's WebSocket.

import { fromJson } from "@bufbuild/protobuf";
import { randomBytes } from "@noble/hashes/utils.js";
import { asRoomError, RoomError } from "../errors";
import { ErrorSchema } from "../gen/error_pb";
import type { Event } from "../gen/events_pb";
import type { HostMessage } from "../gen/sealed_pb";
import { Channel } from "../sealed/channel";
import type { Link } from "../sealed/link";
import { Heartbeat } from "./heartbeat";

const CONNECT_MS = 10_000;

/** The connection ended. Only an error that the host sealed can be believed. */
export class Dropped extends RoomError {
  constructor(
    error: RoomError,
    readonly fromHost = false,
  ) {
    super(error.message, error.reason, error.type);
  }
}

export interface Call {
  op: string;
  input: Uint8Array;
  token?: string;
  retryId?: string;
}

/** `following` says that the host now sends this connection the room's news. */
type OnOutput = (output: Uint8Array, following: boolean) => void;

interface Pending {
  onOutput?: OnOutput;
  resolve(output: Uint8Array): void;
  reject(error: RoomError): void;
}

/** Carries calls and events to and from the host, until it drops. */
export class SealedConnection {
  dropped?: Dropped;
  /** `confirmed` means that it came inside Noise, which shows that nothing before it is missing. */
  onNews?: (events: Event[], confirmed: boolean) => void;
  /** Settles when the handshake ends. */
  readonly opened: Promise<unknown>;
  private readonly socket: WebSocket;
  private readonly channel: Channel;
  private readonly heartbeat: Heartbeat;
  private readonly deadline: ReturnType<typeof setTimeout>;
  // The handshake waits here as number 0.
  private readonly pending = new Map<number, Pending>();
  private calls = 0;

  constructor(link: Link, secret: Uint8Array) {
    const unreachable = new RoomError("The relay does not answer.", "unreachable");
    const hungUp = new RoomError("The connection to the relay was lost.", "hung_up");
    this.opened = new Promise((resolve, reject) => this.pending.set(0, { resolve, reject }));
    this.deadline = setTimeout(() => this.drop(unreachable), CONNECT_MS);
    this.channel = new Channel(link.room, secret, randomBytes(32), (x) => this.socket.send(x));
    this.heartbeat = new Heartbeat(
      () => this.channel.send({ kind: { case: "heartbeat", value: {} } }),
      () => this.drop(new RoomError("The connection has gone silent.", "silent")),
    );
    this.socket = new WebSocket(`${link.relay.replace(/^http/, "ws")}/ws/relay.join`);
    this.socket.binaryType = "arraybuffer";
    this.socket.onclose = () => this.drop(unreachable);
    this.socket.onopen = () => {
      this.socket.onclose = () => this.drop(hungUp);
      this.channel.start();
    };
    this.socket.onmessage = ({ data }) => {
      if (typeof data === "string") return this.drop(errorIn(data) ?? hungUp);
      try {
        this.receive(new Uint8Array(data));
      } catch (error) {
        this.drop(asRoomError(error));
      }
    };
  }

  /** Gives a unary call's output. With `onOutput` it is a stream, and settles when that ends. */
  call(call: Call, onOutput?: OnOutput): Promise<Uint8Array> {
    return new Promise((resolve, reject) => {
      if (this.dropped) throw this.dropped;
      const number = ++this.calls;
      this.pending.set(number, { onOutput, resolve, reject });
      this.channel.send({ kind: { case: "call", value: { ...call, number } } });
    });
  }

  probe(): void {
    if (!this.dropped && !this.pending.has(0)) this.heartbeat.probe();
  }

  drop(error: RoomError, fromHost = false): void {
    if (this.dropped) return;
    this.dropped = new Dropped(error, fromHost);
    clearTimeout(this.deadline);
    this.heartbeat.stop();
    this.socket.onopen = this.socket.onmessage = null;
    this.socket.close();
    for (const each of this.pending.values()) each.reject(this.dropped);
  }

  private receive(bytes: Uint8Array): void {
    for (const arrival of this.channel.receive(bytes)) {
      if (arrival.kind === "message") {
        this.hear(arrival.message);
      } else if (arrival.kind === "batch") {
        this.onNews?.(arrival.events, false);
      } else {
        clearTimeout(this.deadline);
        this.heartbeat.start();
        this.settle(0, new Uint8Array());
      }
      if (this.dropped) return;
    }
  }

  private hear({ afterBatch, kind }: HostMessage): void {
    const following = afterBatch !== undefined;
    this.heartbeat.heard();
    if (following) this.onNews?.(kind.case === "event" ? [kind.value] : [], true);
    if (kind.case === "heartbeat") this.heartbeat.start();
    if (kind.case === "goodbye") this.drop(RoomError.from(kind.value), true);
    if (kind.case !== "reply") return;
    const { number, result } = kind.value;
    const onOutput = this.pending.get(number)?.onOutput;
    if (result.case === "error") this.settle(number, RoomError.from(result.value));
    else if (result.case === "output" && onOutput) onOutput(result.value, following);
    else this.settle(number, result.value ?? new Uint8Array());
  }

  private settle(number: number, result: Uint8Array | RoomError): void {
    const pending = this.pending.get(number);
    this.pending.delete(number);
    if (result instanceof RoomError) pending?.reject(result);
    else pending?.resolve(result);
  }
}

function errorIn(envelope: string): RoomError | undefined {
  try {
    const { error } = JSON.parse(envelope);
    return RoomError.from(fromJson(ErrorSchema, error, { ignoreUnknownFields: true }));
  } catch {
    return undefined;
  }
}
