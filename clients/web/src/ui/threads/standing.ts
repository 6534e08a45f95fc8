// How a thread stands, in a few words, and whether its next step is this member's.

import { ops } from "../../client/operations";
import type { Visit } from "../../client/visit";
import type { State, Thread } from "../../room/thread";

export interface Standing {
  words: string;
  tone: "yours" | "working" | "quiet";
}

const WORDS: Record<State, string> = {
  closed: "Closed",
  asking: "Waiting for the host",
  checking: "Running the check",
  working: "Working",
  queued: "Waiting its turn",
  proposed: "Proposed",
  done: "Done",
  stopped: "Stopped",
  failed: "Failed",
  applied: "Applied",
  undone: "Applied, then undone",
  branched: "Made a branch",
  returned: "Returned",
  declined: "Declined",
};

/** `isUnread` says that its conversation has grown since this member last had it open. */
export function standingOf(visit: Visit, thread: Thread, isUnread: boolean): Standing {
  const { view } = visit;
  const yours = (words: string): Standing => ({ words, tone: "yours" });
  if (view.cardsOf(thread).some((x) => visit.may(x.operation))) return yours("Needs your answer");
  if (thread.openProposal && visit.may(ops.decideProposal)) return yours("Needs your review");
  if (view.waitsForBudget(thread)) return { words: "At the spending cap", tone: "quiet" };
  const state = view.stateOf(thread);
  if (state === "working" || state === "checking") return { words: WORDS[state], tone: "working" };
  if (visit.changes.toPropose(thread).length) return yours("Ready to propose");
  const hasEnded = state === thread.outcome;
  // How the main thread's last run ended is nobody's news in particular.
  const words = state && (thread.id || !hasEnded) ? WORDS[state] : "";
  return hasEnded && isUnread && thread.owner === view.me ? yours(words) : { words, tone: "quiet" };
}
