// What a person sees of a room. `fold` keeps it up to date.

import type { DescMethodUnary } from "@bufbuild/protobuf";
import type {
  ApprovalDecided,
  ApprovalRequested,
  Event,
  RoomStatus,
  TaskOrigin,
  ToolOutcome,
} from "../gen/events_pb";
import type { DescribeRoomResponse } from "../gen/room_pb";
import type { LeaveToRun } from "../gen/thread_pb";
import type { RunChanged } from "../gen/undo_pb";
import { dollars } from "../text/amounts";
import type { Person, Sentence } from "./sentence";
import { MAIN, type Proposal, type State, Thread } from "./thread";

/** In a team's room, hostd puts it before each name that no certificate vouches for. */
export const TYPED = "~";
const PASS_ROLES = ["agent", "importer"];

export interface Member extends Person {
  role: string;
  here: boolean;
  /** Where their commands run without a card. */
  leave?: LeaveToRun;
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

/** The thread or the proposal that a notice tells of. */
export interface Subject {
  threadId: string;
  proposalId?: string;
}

export interface Notice {
  kind: "notice";
  sentence: Sentence;
  /** Someone's own words, which the sentence introduces. */
  quoted?: string;
  bad?: boolean;
  about?: Subject;
}

/** An entry is never changed. A newer one takes its place. */
export type Entry =
  | { kind: "prompt"; author: Person; text: string; task?: TaskOrigin; at: number }
  | { kind: "chat"; author: Person; to?: Person; text: string; at: number }
  | { kind: "reply"; text: string }
  | Notice
  | { kind: "changes"; changed: RunChanged }
  | ToolEntry;

export interface Answer<Request = object> {
  label: string;
  /** A yes is offered only once the end of the card has been in view. */
  yes?: boolean;
  /** A yes that covers more than this one call. */
  lasting?: boolean;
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
  /** A run waits for the answer, and everyone who watches it is shown the card. */
  stopsRun?: boolean;
  /** All runs of this member wait for the answer. */
  stopsMember?: string;
  takesReason?: boolean;
  offersNetwork?: boolean;
}

export interface Card extends Description {
  id: string;
  idField: string;
  threadId: string;
  openedBy: Event["body"]["case"];
  operation: DescMethodUnary;
  expiresAt: number;
}

/** The room as it stands, with its threads. */
export class RoomView {
  me = "";
  workspace = "";
  model = "";
  mode = "";
  operations: string[] = [];
  /** It grows when the list of skills should be asked for again. */
  skillChanges = 0;
  /** Whether the host lets threads be started. */
  hasThreads = false;
  readonly main = new Thread(MAIN, "host");
  /** All but the main thread, oldest first. Closed ones can still be read. */
  readonly threads = new Map<string, Thread>();
  /** Also those that were decided or replaced. */
  readonly proposals = new Map<string, Proposal>();
  /** Those that wait for the host, oldest first. */
  readonly cards = new Map<string, Card>();
  readonly members = new Map<string, Member>();
  /** When each member last said that they are typing. */
  readonly typing = new Map<string, number>();
  /** Taint and cost, as the host told them. An older host does not tell. */
  status?: RoomStatus;
  /** Also of those who have left. */
  readonly names = new Map<string, string>();
  /** Those of them who held a pass. */
  readonly passes = new Set<string>();
  /** How many members were seated under a name that starts with `TYPED`. */
  typedSeatings = 0;

  get role(): string {
    return this.members.get(this.me)?.role ?? "";
  }

  person(id: string): Person {
    return { id, name: this.names.get(id) ?? id };
  }

  thread(id: string): Thread {
    return this.threads.get(id) ?? this.main;
  }

  openProposals(): Proposal[] {
    return [...this.threads.values()].flatMap((thread) => thread.openProposal ?? []);
  }

  /** The cards that hold up its run or its queue. */
  cardsOf({ id, queue }: Thread): Card[] {
    const holdsUp = (card: Card) => card.stopsRun || queue.has(card.id);
    return [...this.cards.values()].filter((card) => card.threadId === id && holdsUp(card));
  }

  /** Whether its next run, or the one under way, waits for the host to allow more spending. */
  waitsForBudget(thread: Thread): boolean {
    const author = (thread.running ?? thread.waiting()[0])?.author.id;
    return [...this.cards.values()].some((card) => author && card.stopsMember === author);
  }

  stateOf(thread: Thread): State | undefined {
    if (thread.isClosed) return "closed";
    if (this.cardsOf(thread).length) return "asking";
    if (thread.isChecking) return "checking";
    if (!thread.isIdle) return thread.running ? "working" : "queued";
    return thread.openProposal ? "proposed" : thread.outcome;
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

  /** Takes in what a guest's events do not tell: who is here, and the others' roles and leave. */
  describe(room: DescribeRoomResponse): void {
    this.operations = room.operations;
    this.mode ||= room.mode;
    this.takeStatus(room.status);
    for (const { memberId, role, here, leave } of room.members) {
      const member = this.members.get(memberId);
      if (member) Object.assign(member, { role, here, leave });
    }
  }
}
