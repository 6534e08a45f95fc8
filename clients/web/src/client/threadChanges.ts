// What each thread has changed so far. No event tells it, since a command can change anything.

import type { DiffFile } from "../gen/thread_pb";
import type { Thread } from "../room/thread";
import { ops } from "./operations";
import type { Visit } from "./visit";

const RETRY_MS = 15_000;

/** Asks the host once each time that a thread stops, and only about those that are asked for. */
export class ThreadChanges {
  private readonly asked = new WeakMap<Thread, { revision: number; files?: DiffFile[] }>();

  constructor(private readonly visit: Visit) {}

  /** The files that proposing would now put to the host. None while that is not known. */
  toPropose(thread: Thread): DiffFile[] {
    const isDue = thread.hasCopy && thread.hasNewWork && thread.isIdle;
    if (!isDue || !this.visit.manages(thread)) return [];
    if (this.asked.get(thread)?.revision !== thread.revision) void this.ask(thread);
    return this.asked.get(thread)?.files ?? [];
  }

  private async ask(thread: Thread): Promise<void> {
    const answer: { revision: number; files?: DiffFile[] } = { revision: thread.revision };
    this.asked.set(thread, answer);
    try {
      answer.files = (await this.visit.call(ops.diffThread, { threadId: thread.id })).files;
    } catch {
      // The thread's Changes page shows the error, to someone who looks.
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      if (this.asked.get(thread) === answer) this.asked.delete(thread);
    }
    this.visit.changed();
  }
}
