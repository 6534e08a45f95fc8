// The messages that the host has not confirmed. They outlast a reload, and keep their retry id, so
// that one which did get through is not taken a second time.

import { newRetryId } from "./guest";
import { ops } from "./operations";
import { recall, remember } from "./storage";
import type { Visit } from "./visit";

export const AGENT = "agent";
export const EVERYONE = "everyone";

export interface Message {
  id: string;
  /** One of the two above, or a member's id. */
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

  async send(message: Message): Promise<void> {
    const { id, to, text } = message;
    this.sending.add(message);
    try {
      await (to === AGENT
        ? this.visit.call(ops.submitPrompt, { text }, id)
        : this.visit.call(ops.postChat, { text, to: to === EVERYONE ? "" : to }, id));
      this.remove(message);
    } finally {
      this.sending.delete(message);
    }
  }

  remove(message: Message): void {
    this.keep(this.messages.filter((each) => each !== message));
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
