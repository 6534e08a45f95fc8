// What has been typed under each conversation. It is kept with its recipient, so that a reload
// cannot turn a private message into a prompt.

import { NEW_THREAD } from "../../client/outbox";
import { recall, remember } from "../../client/storage";

export interface Unsent {
  to: string;
  text: string;
}

/** With no `threadId`, it is for a thread that is yet to be started. */
export function slotOf(me: string, threadId = NEW_THREAD): string {
  return `unsent.${location.pathname}.${me}${threadId && `.${threadId}`}`;
}

export function loadUnsent(slot: string): Unsent | undefined {
  const [, to, text = ""] = recall(slot, "sessionStorage")?.match(/^(\S+) (.*)$/s) ?? [];
  return to ? { to, text } : undefined;
}

export function saveUnsent(slot: string, unsent?: Unsent): void {
  remember(slot, unsent ? `${unsent.to} ${unsent.text}` : "", "sessionStorage");
}
