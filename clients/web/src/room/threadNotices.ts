// The sentences about threads, leave to run, network names and proposals. The terminal's
// thread_notices.py has the same ones.

import type { Event } from "../gen/events_pb";
import { type ProposalDecided, type ProposalOpened, Verdict } from "../gen/proposal_pb";
import type { DiffFile, ThreadUpdated } from "../gen/thread_pb";
import { some } from "./changes";
import { by } from "./notices";
import { counted, type Sentence, say } from "./sentence";
import type { Thread } from "./thread";
import type { Notice, RoomView, Subject } from "./view";

const VERDICTS: Partial<Record<Verdict, string>> = {
  [Verdict.APPLY]: "applied",
  [Verdict.RETURN]: "returned",
  [Verdict.DECLINE]: "declined",
};

/** A thread's start, its proposals, their verdicts and its end are told in the main thread too. */
export function tellOfThread(view: RoomView, thread: Thread, event: Event): void {
  const [first, ...rest] = noticesOf(event, view);
  if (!first) return;
  const about = subjectOf(event);
  thread.entries.push(about?.proposalId ? { ...first, about } : first, ...rest);
  if (about && thread !== view.main) view.main.entries.push({ ...first, about }, ...rest);
}

function subjectOf({ body }: Event): Subject | undefined {
  switch (body.case) {
    case "threadStarted":
    case "threadClosed":
    case "proposalDecided":
      return { threadId: body.value.threadId };
    case "proposalOpened":
      return { threadId: body.value.threadId, proposalId: body.value.proposalId };
    default:
      return undefined;
  }
}

function noticesOf(event: Event, view: RoomView): Notice[] {
  const { case: kind, value } = event.body;
  switch (kind) {
    case "threadStarted":
      return [notice(say`${view.person(value.owner)} started the thread ${value.threadId}.`)];
    case "threadClosed": {
      const why = value.reason && ` ${value.reason}`;
      return [notice(say`The thread ${value.threadId} was closed${by(event, view)}.${why}`)];
    }
    case "threadCopied":
      return value.warnings.map((warning) => notice([warning]));
    case "threadUpdated":
      return [notice([update(value)], { bad: value.conflicts.length > 0 })];
    case "leaveGiven": {
      const [who, where] = [view.person(value.memberId), value.threadId || "every thread"];
      return [notice(say`${who} may run commands in ${where} without asking.`)];
    }
    case "leaveRevoked":
      return [notice(say`Commands of ${view.person(value.memberId)} in threads ask again.`)];
    case "networkAllowed": {
      const where = value.project ? "this project" : value.threadId || "the main thread";
      return [notice(say`Commands in ${where} may connect to ${{ exact: value.name }}.`)];
    }
    case "networkRevoked":
      return [notice(say`Connections to ${{ exact: value.name }} ask again.`)];
    case "proposalChecking":
      if (value.ended) return [];
      return [notice(say`The host's check is running on ${value.threadId}.`)];
    case "proposalOpened":
      return [notice([opening(value)]), ...value.warnings.map((x) => notice([x], { bad: true }))];
    case "proposalCommented": {
      const { proposalId, path, line, text } = value;
      const at = path ? say`, at ${{ exact: line ? `${path}:${line}` : path }}` : [];
      const who = view.person(event.actor);
      return [notice(say`${who} comments on ${proposalId}${at}`, { quoted: text })];
    }
    case "proposalDecided":
      return [decision(value, by(event, view))];
    default:
      return [];
  }
}

function notice(sentence: Sentence, more: Partial<Notice> = {}): Notice {
  return { kind: "notice", sentence, ...more };
}

function update({ threadId, paths, fileCount, conflicts }: ThreadUpdated): string {
  if (!fileCount && !conflicts.length) return `${threadId} was up to date with the workspace.`;
  const files = `${counted(fileCount, "file")}: ${some(paths, fileCount)}`;
  const clashes = conflicts.length ? ` Conflicts: ${some(conflicts, conflicts.length)}.` : "";
  return `${threadId} took in the workspace's changes to ${files}.${clashes}`;
}

function opening({ threadId, proposalId, files, previousId, check }: ProposalOpened): string {
  const { added, removed } = linesIn(files);
  const size = `${counted(files.length, "file")}, +${added} -${removed}`;
  const replaces = previousId && ` It replaces ${previousId}.`;
  const result = check ? ` The check ${check.passed ? "passed" : "failed"}.` : "";
  return `${threadId} proposes ${proposalId}: ${size}.${replaces}${result}`;
}

function decision(decided: ProposalDecided, byWhom: Sentence): Notice {
  const { proposalId, threadId, verdict, branch, paths, reason } = decided;
  const what = verdict === Verdict.BRANCH ? `made the branch ${branch}` : VERDICTS[verdict];
  const part = paths.length ? `, in part: ${some(paths, paths.length)}` : "";
  const told = say`The proposal ${proposalId} of ${threadId} was ${what ?? "decided"}${byWhom}${part}`;
  return reason ? notice(told, { quoted: reason }) : notice(say`${told}.`);
}

export function linesIn(files: DiffFile[]): { added: string; removed: string } {
  const total = (count: (file: DiffFile) => number) =>
    files.reduce((sum, file) => sum + count(file), 0).toLocaleString("en");
  return { added: total((x) => x.linesAdded), removed: total((x) => x.linesRemoved) };
}
