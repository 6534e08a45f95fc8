// The part of the fold that keeps how a thread stands: its context, its copy and its proposals.

import { type Event, RunOutcome } from "../gen/events_pb";
import { Verdict } from "../gen/proposal_pb";
import type { Outcome, Thread } from "./thread";
import type { RoomView } from "./view";

const TITLE_CHARACTERS = 80;
const READING_TOOLS = ["read", "glob", "grep"];
const RUN_OUTCOMES: Partial<Record<RunOutcome, Outcome>> = {
  [RunOutcome.COMPLETED]: "done",
  [RunOutcome.FAILED]: "failed",
};
const VERDICTS: Partial<Record<Verdict, Outcome>> = {
  [Verdict.APPLY]: "applied",
  [Verdict.BRANCH]: "branched",
  [Verdict.RETURN]: "returned",
  [Verdict.DECLINE]: "declined",
};

export function foldThread(view: RoomView, thread: Thread, { body, actor }: Event): void {
  switch (body.case) {
    case "contextCleared":
      thread.context &&= { ...thread.context, tokens: 0 };
      break;
    case "contextCompacted":
    case "messageFinished":
      // In the main thread, an outside agent's run has a context of its own.
      if (thread.id || !thread.running?.task) thread.context = body.value.context ?? thread.context;
      break;
    case "promptQueued":
      thread.title ||= titleOf(body.value.text);
      break;
    case "runStarted":
      thread.isTainted = body.value.tainted;
      thread.isChecking = false;
      break;
    case "runFinished": {
      const outcome = RUN_OUTCOMES[body.value.outcome] ?? "stopped";
      // The run that answers a return is part of it.
      if (outcome !== "done" || thread.outcome !== "returned") thread.outcome = outcome;
      break;
    }
    case "threadCopied":
      thread.hasCopy = thread.hasNewWork = true;
      thread.revision += 1;
      break;
    case "toolStarted":
    case "threadUpdated":
      if (body.case === "toolStarted" && READING_TOOLS.includes(body.value.tool)) break;
      thread.hasNewWork = true;
      thread.revision += 1;
      break;
    case "threadClosed":
      thread.isClosed = true;
      thread.isChecking = false;
      break;
    case "proposalChecking":
      thread.isChecking = !body.value.ended;
      break;
    case "proposalOpened":
      thread.proposal = { opened: body.value, comments: [] };
      thread.isChecking = thread.hasNewWork = false;
      view.proposals.set(body.value.proposalId, thread.proposal);
      break;
    case "proposalCommented": {
      const { proposalId, path, line, text } = body.value;
      const proposal = view.proposals.get(proposalId);
      const comment = { author: view.person(actor), path, line, text };
      if (proposal) proposal.comments = [...proposal.comments, comment];
      break;
    }
    case "proposalDecided":
      Object.assign(view.proposals.get(body.value.proposalId) ?? {}, { decided: body.value });
      thread.outcome = VERDICTS[body.value.verdict] ?? "done";
      thread.revision += 1;
      break;
    case "runUndone":
    case "runRedone": {
      // These happen in the main thread, and a proposal's owner must not go on seeing "Applied".
      const applied = view.proposals.get(body.value.runId);
      const source = applied && view.thread(applied.opened.threadId);
      if (source?.outcome !== "applied" && source?.outcome !== "undone") break;
      if (source.proposal !== applied) break;
      source.outcome = body.case === "runUndone" ? "undone" : "applied";
      source.revision += 1;
      break;
    }
  }
}

function titleOf(prompt: string): string {
  return [...prompt.trim().replace(/\s+/g, " ")].slice(0, TITLE_CHARACTERS).join("");
}
