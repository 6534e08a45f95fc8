// One person's visit, from the link to the end: all that the page shows, and all that it can do.

import type { DescMethod } from "@bufbuild/protobuf";
import { hexToBytes } from "@noble/hashes/utils.js";
import { asRoomError, RoomError } from "../errors";
import type { Event } from "../gen/events_pb";
import { fold } from "../room/fold";
import type { Thread } from "../room/thread";
import { RoomView } from "../room/view";
import { type Link, parseLink } from "../sealed/link";
import { type Ending, endingFor, type Remedy } from "./endings";
import { Guest } from "./guest";
import { nameOf, ops } from "./operations";
import { inviteOf, loadSeat, newKey, type SavedSeat, saveSeat } from "./seats";
import { recall, remember } from "./storage";
import { ThreadChanges } from "./threadChanges";

export type Stage = "door" | "connecting" | "waiting" | "loading" | "inside";

/** The page's state, and the actions that change it. */
export class Visit {
  stage: Stage = "door";
  view = new RoomView();
  ending?: Ending;
  /** Why the connection is down, while it is being made again. */
  trouble?: RoomError;
  name = recall("name") ?? "";
  readonly changes = new ThreadChanges(this);
  private link?: Link;
  private saved?: SavedSeat;
  private guest?: Guest;
  private describing = false;
  private described = false;

  constructor(readonly changed: () => void) {}

  open(address: string): void {
    try {
      this.link = parseLink(address);
      this.saved = loadSeat(this.link.room);
      this.name = this.saved?.name ?? this.name;
      if (this.saved?.invite === inviteOf(this.link) && this.saved.stage !== "outside") {
        void this.enter(this.link, this.saved);
      }
    } catch (error) {
      this.ending = endingFor(asRoomError(error));
    }
    this.changed();
  }

  knock(name: string): void {
    if (!this.link) return;
    this.name = name;
    remember("name", name);
    // Another tab may have taken a seat since this one opened.
    const key = this.savedKey(this.link) ?? newKey();
    void this.enter(this.link, { key, name, invite: inviteOf(this.link), stage: "knocking" });
  }

  recover(remedy: Remedy): void {
    if (!this.link) return;
    this.ending = undefined;
    this.stage = "door";
    if (remedy === "newSeat") this.save(this.link, undefined);
    if (remedy === "reconnect") {
      const seat = this.saved?.invite === inviteOf(this.link) ? this.saved : undefined;
      if (seat?.stage === "seated") void this.enter(this.link, seat);
      else this.knock(this.name);
    }
    this.changed();
  }

  async leave(): Promise<void> {
    try {
      await this.call(ops.leave, {});
    } catch (error) {
      // Leaving ends the connection that would have carried its reply.
      if (asRoomError(error).reason !== "no_seat") throw error;
    }
  }

  checkConnection(): void {
    this.guest?.checkConnection();
  }

  /** A guest is sent no event when another guest's role changes. */
  refreshPeople(): void {
    if (this.stage === "inside") void this.describe();
  }

  /** Whether the host offers this operation to our role. */
  may(method: DescMethod): boolean {
    return !this.ending && this.view.operations.includes(nameOf(method));
  }

  /** Whether to offer updating, proposing and closing. An owner who left may be us, rejoined. */
  manages(thread: Thread): boolean {
    const { view } = this;
    const hadOurName = view.person(thread.owner).name === view.person(view.me).name;
    const isOurs = thread.owner === view.me || (hadOurName && !view.members.has(thread.owner));
    return isOurs && !thread.isClosed && this.may(ops.proposeThread);
  }

  readonly call: Guest["call"] = (method, fields, retryId) =>
    this.guest?.call(method, fields, retryId) ??
    Promise.reject(new RoomError("Join the room first."));

  private async enter(link: Link, seat: SavedSeat): Promise<void> {
    const view = new RoomView();
    Object.assign(this, { view, stage: "connecting", ending: undefined, trouble: undefined });
    const earlier = this.saved;
    const name = seat.stage === "seated" ? undefined : seat.name;
    // Saved before the knock, so that a reload cannot lose a key that the host is about to seat.
    if (earlier?.stage !== "seated") this.save(link, seat);
    this.guest = new Guest(link, hexToBytes(seat.key), name, {
      waiting: () => {
        this.save(link, seat);
        this.update({ stage: "waiting", trouble: undefined });
      },
      seated: (given) => {
        // Only once: by the time of a reconnection, another tab may have taken a new seat.
        if (!view.me && name !== undefined) this.save(link, { ...seat, stage: "seated" });
        view.me = given.memberId;
        if (this.stage !== "inside") this.update({ stage: "loading", trouble: undefined });
      },
      events: (events) => this.take(events),
      caughtUp: () => {
        this.update({ trouble: undefined });
        void this.describe();
      },
      lost: (trouble) => {
        // The end of a check is not stored, so we might never hear of it.
        for (const thread of view.threads.values()) thread.isChecking = false;
        this.update({ trouble });
      },
    });
    this.changed();
    const why = await this.guest.stay();
    // A reload must never knock in someone's name once they have been turned away.
    const ours = this.savedKey(link) === seat.key;
    if (ours && (this.saved?.stage === "knocking" || why.reason === "no_seat")) {
      this.save(link, { ...seat, stage: "outside" });
    }
    view.cards.clear();
    this.update({ ending: endingFor(why), trouble: undefined });
  }

  private take(events: Event[]): void {
    for (const event of events) fold(this.view, event, Date.now());
    const has = (kind: Event["body"]["case"]) => events.some(({ body }) => body.case === kind);
    // An answer that is on its way may be older than this change of presence.
    const overtaken = this.describing && has("presenceChanged");
    const promoted = events.some(
      ({ body, actor }) =>
        body.case === "promptQueued" && this.view.members.get(actor)?.role === "viewer",
    );
    // Leave in a thread ends with the thread.
    const leave = has("leaveGiven") || has("leaveRevoked") || has("threadClosed");
    const rights = promoted || leave || has("roleChanged");
    if (overtaken || (rights && (this.describing || this.stage === "inside"))) {
      void this.describe();
    }
    this.changed();
  }

  private async describe(): Promise<void> {
    this.described = false;
    if (this.describing) return;
    this.describing = true;
    while (!this.described && !this.ending) {
      this.described = true;
      try {
        this.view.describe(await this.call(ops.describeRoom, {}));
        this.update({ stage: "inside" });
      } catch {
        this.described = false;
        await new Promise((resolve) => setTimeout(resolve, 1000));
      }
    }
    this.describing = false;
  }

  private savedKey(link: Link): string | undefined {
    try {
      this.saved = loadSeat(link.room) ?? this.saved;
    } catch {
      // The knock replaces it.
    }
    return this.saved?.key;
  }

  private save(link: Link, seat: SavedSeat | undefined): void {
    this.saved = seat;
    saveSeat(link.room, seat);
  }

  private update(change: Partial<Pick<Visit, "stage" | "ending" | "trouble">>): void {
    Object.assign(this, change);
    this.changed();
  }
}
