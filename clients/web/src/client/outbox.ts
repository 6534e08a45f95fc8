// The messages that the host has not confirmed. They outlast a reload, and keep their retry id, so
// that one which did get through is not taken a second time.

import { MAIN } from "../room/thread";
import { newRetryId } from "./guest";
import { ops } from "./operations";
import { recall, remember } from "./storage";
import type { Visit } from "./visit";

/** The agent, in the main thread. */
export const AGENT = "agent";
export const NEW_THREAD = "new";
export const EVERYONE = "everyone";

const IN_THREAD = "thread:";

export function toThread(threadId: string): string {
  return threadId ? IN_THREAD + threadId : AGENT;
}

/** The thread whose conversation shows a message. Chat is in the main thread's. */
export function threadOf(to: string): string {
  return to.startsWith(IN_THREAD) ? to.slice(IN_THREAD.length) : MAIN;
}

export function isPrompt(to: string): boolean {
  return to === AGENT || to === NEW_THREAD || to.startsWith(IN_THREAD);
}

export interface Message {
  id: string;
  /** One of the three above, what `toThread` gives, or a member's id. */
  to: string;
  text: string;
}

/** One tab's unconfirmed messages. */
export class Outbox {
  private messages: Message[];
  private readonly sending = new Set<Message>();

  constructor(
    private readonly visit: Visit,
    private readonly slot: string,
  ) {
    this.messages = messagesIn(recall(slot, "sessionStorage"));
  }

  /** Those that go no further unless their writer says so. */
  get stuck(): Message[] {
    return this.messages.filter((each) => !this.sending.has(each));
  }

  add(to: string, text: string): Message {
    const message = { id: newRetryId(), to, text };
    this.keep([...this.messages, message]);
    return message;
  }

  /** Gives the thread that it went to. */
  async send(message: Message): Promise<string> {
    this.sending.add(message);
    try {
      const threadId = await this.call(message);
      this.remove(message);
      return threadId;
    } finally {
      this.sending.delete(message);
      this.visit.changed();
    }
  }

  remove(message: Message): void {
    this.keep(this.messages.filter((each) => each !== message));
  }

  private async call({ id, to, text }: Message): Promise<string> {
    if (to === NEW_THREAD) return (await this.visit.call(ops.startThread, { text }, id)).threadId;
    const threadId = threadOf(to);
    if (isPrompt(to)) await this.visit.call(ops.submitPrompt, { text, threadId }, id);
    else await this.visit.call(ops.postChat, { text, to: to === EVERYONE ? "" : to }, id);
    return threadId;
  }

  private keep(messages: Message[]): void {
    this.messages = messages;
    remember(this.slot, messages.length ? JSON.stringify(messages) : "", "sessionStorage");
  }
}

function messagesIn(json = "[]"): Message[] {
  try {
    return JSON.parse(json).filter(({ id, to, text }: Message) =>
      [id, to, text].every((each) => typeof each === "string"),
    );
  } catch {
    return [];
  }
}
