// Where a message can go, and the words that say so.

import { ops } from "../../client/operations";
import { AGENT, EVERYONE, isPrompt, NEW_THREAD, threadOf, toThread } from "../../client/outbox";
import type { Visit } from "../../client/visit";
import type { Thread } from "../../room/thread";
import type { RoomView } from "../../room/view";
import { oneLine } from "../../text/visible";

export function mayStartThread(visit: Visit): boolean {
  return visit.view.hasThreads && visit.may(ops.startThread);
}

/** In a thread, that thread. Anywhere else a new one, which costs the host the fewest cards. */
export function usualRecipient(visit: Visit, shown?: Thread): string {
  if (!visit.may(ops.submitPrompt)) return EVERYONE;
  if (shown?.id && !shown.isClosed) return toThread(shown.id);
  return mayStartThread(visit) ? NEW_THREAD : AGENT;
}

/** `chosen` stays among them even if it has gone. Falling back could publish a private message. */
export function recipients(visit: Visit, shown: Thread | undefined, chosen: string): string[] {
  const { members, me, passes } = visit.view;
  const people = [...members.values()].filter(
    ({ id, role }) => id !== me && role !== "device" && !passes.has(id),
  );
  const all = [
    usualRecipient(visit, shown),
    ...(mayStartThread(visit) ? [NEW_THREAD] : []),
    ...(visit.may(ops.submitPrompt) ? [AGENT] : []),
    EVERYONE,
    ...people.map(({ id }) => id),
    chosen,
  ];
  return [...new Set(all)];
}

export function labelOf(view: RoomView, to: string): string {
  if (to === EVERYONE) return "Everyone (chat)";
  if (to === NEW_THREAD) return "Agent, in a new thread";
  if (to === AGENT) return view.hasThreads ? "Agent, in the main thread" : "Agent";
  if (isPrompt(to)) return `Agent, in thread ${threadOf(to)}`;
  return `Only ${to}: ${oneLine(view.person(to).name)}`;
}

export function hintFor(to: string): string {
  if (to === EVERYONE) return "Chat. The agent does not see it.";
  if (to === NEW_THREAD) return "Ask, or give a task. @ names a file.";
  if (to === AGENT) return "Work on the host's live files.";
  return isPrompt(to) ? "Go on in this thread. @ names a file." : "Private, but in the host's log.";
}
