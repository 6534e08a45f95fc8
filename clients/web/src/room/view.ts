// What a person sees of a room. `fold` keeps it up to date.

import type { DescMethodUnary } from "@bufbuild/protobuf";
import type {
  ApprovalDecided,
  ApprovalRequested,
  ContextUse,
  Event,
  RoomStatus,
  TaskOrigin,
  ToolOutcome,
} from "../gen/events_pb";
import type { DescribeRoomResponse } from "../gen/room_pb";
import type { RunChanged } from "../gen/undo_pb";
import { dollars } from "../text/amounts";
import type { Person, Sentence } from "./sentence";

/** In a team's room, hostd puts it before each name that no certificate vouches for. */
export const TYPED = "~";
const PASS_ROLES = ["agent", "importer"];

export interface Member extends Person {
  role: string;
  here: boolean;
}

export interface Prompt {
  runId: string;
  author: Person;
  text: string;
  /** Set if it is an outside agent's. */
  task?: TaskOrigin;
}

export interface ToolEntry {
  kind: "tool";
  tool: string;
  subject: string;
  /** As the model wrote them. */
  arguments: string;
  card?: ApprovalRequested;
  decision?: ApprovalDecided;
  started: boolean;
  sandboxed: boolean;
  outcome?: ToolOutcome;
  output: string;
  /** Of a write that replaced a file. */
  diff?: string;
}

/** An entry is never changed. A newer one takes its place. */
export type Entry =
  | { kind: "prompt"; author: Person; text: string; task?: TaskOrigin; at: number }
  | { kind: "chat"; author: Person; to?: Person; text: string; at: number }
  | { kind: "reply"; text: string }
  | { kind: "notice"; sentence: Sentence; bad?: boolean }
  | { kind: "changes"; changed: RunChanged }
  | ToolEntry;

export interface Answer<Request = object> {
  label: string;
  /** A yes is offered only once the end of the card has been in view. */
  yes?: boolean;
  /** The operation's fields, other than the card's id. */
  request: Request;
}

/** What a card says, and the answers that it takes. */
export interface Description<Request = object> {
  heading: string;
  /** Someone else's, to be shown whole. */
  text: string;
  form?: "command" | "diff" | "name";
  /** Whom it comes from. */
  source: Sentence;
  answers: Answer<Request>[];
  facts?: Sentence[];
  /** About this page's buttons, for whoever may press them. */
  answerFacts?: Sentence[];
  reason?: string;
  warnings?: string[];
  path?: string;
  isTainted?: boolean;
  isRed?: boolean;
  takesReason?: boolean;
  offersNetwork?: boolean;
}

export interface Card extends Description {
  id: string;
  idField: string;
  openedBy: Event["body"]["case"];
  operation: DescMethodUnary;
  expiresAt: number;
}

/** The room as it stands, and its conversation. */
export class RoomView {
  me = "";
  workspace = "";
  model = "";
  mode = "";
  operations: string[] = [];
  /** It grows when the list of skills should be asked for again. */
  skillChanges = 0;
  readonly entries: Entry[] = [];
  /** The message that the model is writing. */
  draft?: { number: number; text: string };
  running?: Prompt;
  readonly queue = new Map<string, Prompt>();
  /** Those that wait for the host, oldest first. */
  readonly cards = new Map<string, Card>();
  readonly members = new Map<string, Member>();
  /** When each member last said that they are typing. */
  readonly typing = new Map<string, number>();
  context?: ContextUse;
  /** Taint and cost, as the host told them. An older host does not tell. */
  status?: RoomStatus;
  /** Also of those who have left. */
  readonly names = new Map<string, string>();
  /** Those of them who held a pass. */
  readonly passes = new Set<string>();
  /** How many members were seated under a name that starts with `TYPED`. */
  typedSeatings = 0;
  /** Tool calls that have not ended, with their place among the entries once they have one. */
  readonly calls = new Map<string, { arguments: string; place?: number }>();

  get role(): string {
    return this.members.get(this.me)?.role ?? "";
  }

  person(id: string): Person {
    return { id, name: this.names.get(id) ?? id };
  }

  hasCard(openedBy: Card["openedBy"]): boolean {
    return [...this.cards.values()].some((card) => card.openedBy === openedBy);
  }

  cost(): string {
    const { usd = 0, incomplete = !this.status } = this.status?.cost ?? {};
    if (!incomplete) return dollars(usd);
    return usd ? `${dollars(usd)} + unknown` : "cost unknown";
  }

  /** A reply and an event can cross, so the older of two is ignored. */
  takeStatus(told?: RoomStatus): void {
    if (told && told.seq >= (this.status?.seq ?? 0)) this.status = told;
  }

  seat(id: string, name: string, role: string): void {
    this.names.set(id, name);
    this.members.set(id, { id, name, role, here: false });
    if (PASS_ROLES.includes(role)) this.passes.add(id);
    if (name.startsWith(TYPED)) this.typedSeatings += 1;
  }

  /** Takes in what a guest's events do not tell: who is here, and the others' roles. */
  describe(room: DescribeRoomResponse): void {
    this.operations = room.operations;
    this.mode ||= room.mode;
    this.takeStatus(room.status);
    for (const { memberId, role, here } of room.members) {
      const member = this.members.get(memberId);
      if (member) Object.assign(member, { role, here });
    }
  }
}
