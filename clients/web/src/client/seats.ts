// One key for each room, so that a guest can return and rooms cannot be linked.

import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, randomBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { RoomError } from "../errors";
import type { Link } from "../sealed/link";
import { recall, remember } from "./storage";

const FORMAT = "moothall-web-seat-1";
const STAGES = ["outside", "knocking", "seated"] as const;

export interface SavedSeat {
  /** The Noise secret, in hex. */
  key: string;
  name: string;
  /** A hash of the code that it knocked with. Another link may be for another role. */
  invite: string;
  stage: (typeof STAGES)[number];
}

export function inviteOf(link: Link): string {
  return bytesToHex(sha256(utf8ToBytes(link.code)));
}

export function newKey(): string {
  return bytesToHex(randomBytes(32));
}

export function loadSeat(room: string): SavedSeat | undefined {
  const text = recall(`seat.${room}`);
  if (text === undefined) return undefined;
  try {
    const { format, key, name, invite, stage } = JSON.parse(text);
    const whole = [key, name, invite].every((each) => typeof each === "string");
    if (format === FORMAT && whole && /^[0-9a-f]{64}$/.test(key) && STAGES.includes(stage)) {
      return { key, name, invite, stage };
    }
  } catch {
    // It gets the same sentence as a format that we do not know.
  }
  throw new RoomError(
    "The seat that this browser saved is damaged, or from a later Moothall. Take a new one.",
    "bad_seat",
  );
}

export function saveSeat(room: string, seat: SavedSeat | undefined): void {
  remember(`seat.${room}`, seat ? JSON.stringify({ format: FORMAT, ...seat }) : "");
}
