// One conversation with the agent, and the proposals that come of it.

import type { ContextUse } from "../gen/events_pb";
import type { ProposalDecided, ProposalOpened } from "../gen/proposal_pb";
import type { Person } from "./sentence";
import type { Entry, Prompt } from "./view";

/** The main thread's id. Its conversation also holds the chat, and the news of the whole room. */
export const MAIN = "";

export type Outcome =
  "done" | "stopped" | "failed" | "applied" | "undone" | "branched" | "returned" | "declined";
export type State = "closed" | "asking" | "checking" | "working" | "queued" | "proposed" | Outcome;

export interface Comment {
  author: Person;
  /** Empty for the whole proposal. */
  path: string;
  /** 0 for the whole file. */
  line: number;
  text: string;
}

export interface Proposal {
  opened: ProposalOpened;
  /** A longer list takes its place, so that a redraw can tell that it grew. */
  comments: Comment[];
  decided?: ProposalDecided;
}

/** A thread as it stands, and its conversation. */
export class Thread {
  /** The start of its first prompt. */
  title = "";
  readonly entries: Entry[] = [];
  /** The message that the model is writing. */
  draft?: { number: number; text: string };
  running?: Prompt;
  readonly queue = new Map<string, Prompt>();
  /** Tool calls that have not ended, with their place among the entries once they have one. */
  readonly calls = new Map<string, { arguments: string; place?: number }>();
  context?: ContextUse;
  /** As of its latest run. The room's status tells the main thread's taint. */
  isTainted = false;
  /** How its latest run or proposal ended. */
  outcome?: Outcome;
  isClosed = false;
  hasCopy = false;
  /** It grows whenever the files in its copy may have changed. */
  revision = 0;
  /** The host's check is running, and a proposal will follow. */
  isChecking = false;
  /** Its latest, which may have been decided. */
  proposal?: Proposal;
  /** The agent has worked, or the copy was updated, since its latest proposal. */
  hasNewWork = false;

  constructor(
    readonly id: string,
    readonly owner: string,
  ) {}

  get isIdle(): boolean {
    return !this.running && !this.queue.size;
  }

  /** The one that waits for the host's verdict. */
  get openProposal(): Proposal | undefined {
    return this.isClosed || this.proposal?.decided ? undefined : this.proposal;
  }

  /** The queue in the order that it will run: the host's prompts go ahead of guests'. */
  waiting(): Prompt[] {
    const rank = ({ author }: Prompt) => Number(author.id !== "host");
    return [...this.queue.values()].sort((a, b) => rank(a) - rank(b));
  }
}
