// A guest's client: gets a seat, and keeps it through broken connections.

import type {
  DescMessage,
  DescMethodUnary,
  MessageInitShape,
  MessageShape,
} from "@bufbuild/protobuf";
import { bytesToHex, randomBytes } from "@noble/hashes/utils.js";
import { asRoomError, decode, RoomError } from "../errors";
import type { Event } from "../gen/events_pb";
import type { Seat } from "../gen/room_pb";
import type { Link } from "../sealed/link";
import { type Call, Dropped, SealedConnection } from "./connection";
import { Cursor } from "./cursor";
import { encodeCall, ops, workingMs } from "./operations";

const CALL_MS = 20_000;
const KNOCK_MS = 150_000;
const FIRST_TRIES = 4;
// When the host gives one of these reasons, another try may go better.
const RETRYABLE = ["stopping", "tampered", "too_fast", "idle"];
// A token that is days old may have outlived the key that sealed it, and is then simply bad.
const OLD_TOKEN = ["token_expired", "bad_token"];
// A relay gives these while a room moves between nodes, so even a first try is repeated.
const MOVING = ["draining", "hung_up", "host_left", "no_room", "node_unreachable"];
// The page came over plain HTTP on a network. The host lets such a page be a guest, and no device.
const insecurePage = !globalThis.isSecureContext;

export interface Listener {
  /** The host has the knock. */
  waiting(): void;
  seated(seat: Seat): void;
  /** The history and then the news, with nothing lost or doubled. */
  events(events: Event[]): void;
  /** The history has ended, on the first connection or a later one. */
  caughtUp(): void;
  /** The connection is down, and will be made again. */
  lost(why: RoomError): void;
}

/** Milliseconds before the next try. The jitter spreads out those who were dropped together. */
export function backoff(failures: number): number {
  return Math.min(200 * 2 ** failures, 5000) * (0.5 + Math.random() / 2);
}

export function newRetryId(): string {
  return bytesToHex(randomBytes(16));
}

/** Calls the room's operations and follows its events, reconnecting as needed. */
export class Guest {
  private seat?: Seat;
  private connection?: SealedConnection;
  private ended?: RoomError;
  private knockedAt?: number;
  private failures = 0;
  private readonly cursor = new Cursor();
  private readonly sleepers = new Set<() => void>();

  /** With a name it knocks. Without one it returns to the seat that its key holds. */
  constructor(
    private readonly link: Link,
    private readonly key: Uint8Array,
    private readonly name: string | undefined,
    private readonly listener: Listener,
  ) {}

  /** Keeps a connection open until there is no point, and then says why. */
  async stay(): Promise<RoomError> {
    for (; ; this.failures++) {
      const dropped = await this.connect();
      if (this.isFinal(dropped)) {
        this.ended = dropped;
        this.wake();
        return dropped;
      }
      this.listener.lost(dropped);
      await this.sleep(backoff(this.failures));
    }
  }

  /** The device has woken or found a network, so do not wait out a back-off or a dead connection. */
  checkConnection(): void {
    this.connection?.probe();
    this.wake();
  }

  /** It takes effect once, however often a broken connection makes it be sent. */
  async call<I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    fields: MessageInitShape<I>,
    retryId = newRetryId(),
  ): Promise<MessageShape<O>> {
    const call = { ...encodeCall<I>(method, fields), retryId };
    const attempt = { abandoned: false };
    let timer: ReturnType<typeof setTimeout> | undefined;
    const deadline = new Promise<never>((_, reject) => {
      const late = "The room cannot be reached. When it is back, look whether this got through.";
      const patience = CALL_MS + workingMs(method);
      timer = setTimeout(() => reject(new RoomError(late, "unreachable")), patience);
    });
    try {
      return decode<O>(method.output, await Promise.race([this.send(call, attempt), deadline]));
    } finally {
      attempt.abandoned = true;
      clearTimeout(timer);
    }
  }

  private async send(call: Call, attempt: { abandoned: boolean }): Promise<Uint8Array> {
    while (!attempt.abandoned) {
      if (this.ended) throw this.ended;
      const connection = this.connection;
      try {
        if (!connection || connection.dropped) await this.sleep(CALL_MS);
        else
          return await this.withToken(connection, (token) => connection.call({ ...call, token }));
      } catch (error) {
        if (error instanceof Dropped) continue;
        if (asRoomError(error).reason !== "stopping") throw error;
        await this.sleep(backoff(0));
      }
    }
    return new Uint8Array();
  }

  private async withToken<T>(
    connection: SealedConnection,
    act: (token?: string) => Promise<T>,
  ): Promise<T> {
    for (;;) {
      try {
        return await act(this.seat?.token);
      } catch (error) {
        if (error instanceof Dropped || !OLD_TOKEN.includes(asRoomError(error).reason)) throw error;
        await this.resume(connection);
      }
    }
  }

  private async connect(): Promise<Dropped> {
    const connection = new SealedConnection(this.link, this.key);
    try {
      await connection.opened;
      await (this.name !== undefined && !this.seat
        ? this.knock(connection)
        : this.resume(connection));
      this.connection = connection;
      this.wake();
      for (;;) await this.follow(connection);
    } catch (error) {
      const dropped = error instanceof Dropped ? error : new Dropped(asRoomError(error), true);
      connection.drop(dropped, dropped.fromHost);
      return dropped;
    }
  }

  private async knock(connection: SealedConnection): Promise<void> {
    const call = encodeCall(ops.knock, { code: this.link.code, name: this.name, insecurePage });
    await connection.call(call, (output) => {
      const { seat } = decode(ops.knock.output, output);
      if (seat) return this.sit(seat);
      this.knockedAt ??= Date.now();
      this.listener.waiting();
    });
  }

  private async resume(connection: SealedConnection): Promise<void> {
    const call = encodeCall(ops.resumeSeat, { insecurePage });
    const { seat } = decode(ops.resumeSeat.output, await connection.call(call));
    if (seat) this.sit(seat);
  }

  private sit(seat: Seat): void {
    this.seat = seat;
    this.listener.seated(seat);
  }

  /** One page, and after the last page the news. When it returns, call it again. */
  private async follow(connection: SealedConnection): Promise<void> {
    const onPage = (output: Uint8Array, last: boolean) => {
      const page = decode(ops.followRoom.output, output);
      this.listener.events(this.cursor.admit(page.events));
      this.cursor.confirm(page.lastSeq);
      if (!last) return;
      connection.onNews = (events, confirmed) => {
        if (events.length) this.listener.events(this.cursor.admit(events));
        if (confirmed) this.cursor.confirm();
      };
      this.failures = 0;
      this.listener.caughtUp();
    };
    try {
      await this.withToken(connection, (token) => {
        connection.onNews = undefined;
        const call = encodeCall(ops.followRoom, { afterSeq: this.cursor.confirmed });
        return connection.call({ ...call, token }, onPage);
      });
    } catch (error) {
      if (error instanceof Dropped || asRoomError(error).reason !== "too_fast") throw error;
      await this.sleep(1000);
    }
  }

  private isFinal({ fromHost, reason }: Dropped): boolean {
    if (fromHost && !RETRYABLE.includes(reason)) return true;
    if (this.seat || this.name === undefined) return false;
    if (this.knockedAt !== undefined) return Date.now() > this.knockedAt + KNOCK_MS;
    return !MOVING.includes(reason) || this.failures >= FIRST_TRIES;
  }

  /** Until the time is up, or something changes. */
  private sleep(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        this.sleepers.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, ms);
      this.sleepers.add(wake);
    });
  }

  private wake(): void {
    for (const wake of [...this.sleepers]) wake();
  }
}
