// The one fold of a room's events, with no I/O and no rules. The terminal's view/fold.py is its
// twin. tests/web/room_vectors.json holds both to one result.

import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import type { Event } from "../gen/events_pb";
import { KINDS } from "./cards";
import { isBad, noticeOf, verdict } from "./notices";
import { Thread } from "./thread";
import { foldThread } from "./threadFold";
import { tellOfThread } from "./threadNotices";
import { addOutput, toolEntry, updateTool } from "./tools";
import type { Prompt, RoomView } from "./view";

/** `now` is in milliseconds. An event that this client does not know changes nothing. */
export function fold(view: RoomView, event: Event, now: number): void {
  view.takeStatus(event.status);
  foldRoom(view, event, now);
  const thread = view.thread(event.threadId);
  foldThread(view, thread, event);
  foldRuns(view, thread, event);
  foldTools(thread, event);
  foldCards(view, event);
  const sentence = noticeOf(event, view);
  if (sentence) thread.entries.push({ kind: "notice", sentence, bad: isBad(event) });
  tellOfThread(view, thread, event);
}

function foldRoom(view: RoomView, { body, actor, at }: Event, now: number): void {
  switch (body.case) {
    case "roomOpened":
      view.workspace = body.value.workspace;
      view.model = body.value.model;
      view.hasThreads = ["ask", "open"].includes(body.value.threads);
      view.seat("host", body.value.hostName, "host");
      break;
    case "threadStarted":
      view.threads.set(body.value.threadId, new Thread(body.value.threadId, body.value.owner));
      break;
    case "modeChanged":
      view.mode = body.value.mode;
      break;
    case "modelChanged":
      view.model = body.value.model;
      break;
    case "skillAdded":
    case "skillRemoved":
      view.skillChanges += 1;
      break;
    case "roomForked":
      for (const id of view.members.keys()) if (id !== "host") view.members.delete(id);
      break;
    case "memberJoined":
      view.seat(body.value.memberId, body.value.name, body.value.role);
      break;
    case "memberLeft":
      view.members.delete(body.value.memberId);
      view.typing.delete(body.value.memberId);
      break;
    case "roleChanged":
      Object.assign(view.members.get(body.value.memberId) ?? {}, { role: body.value.role });
      break;
    case "presenceChanged":
      Object.assign(view.members.get(body.value.memberId) ?? {}, { here: body.value.here });
      break;
    case "presenceTyping":
      if (body.value.memberId !== view.me) view.typing.set(body.value.memberId, now);
      break;
    case "chatPosted": {
      const { text } = body.value;
      const to = body.value.to ? view.person(body.value.to) : undefined;
      view.main.entries.push({ kind: "chat", author: view.person(actor), to, text, at: ms(at) });
      view.typing.delete(actor);
      break;
    }
  }
}

function foldRuns(view: RoomView, thread: Thread, { body, actor, at }: Event): void {
  // A prompt joins the conversation when its turn comes, so that each reply follows its prompt.
  const dequeue = (runId: string): Prompt | undefined => {
    const prompt = thread.queue.get(runId);
    if (!prompt) return undefined;
    thread.queue.delete(runId);
    view.cards.delete(runId);
    const { author, text, task } = prompt;
    thread.entries.push({ kind: "prompt", author, text, task, at: ms(at) });
    return prompt;
  };
  switch (body.case) {
    case "promptQueued": {
      const { runId, text, task } = body.value;
      thread.queue.set(runId, { runId, author: view.person(actor), text, task });
      view.typing.delete(actor);
      break;
    }
    case "runStarted":
      thread.running = dequeue(body.value.runId);
      break;
    case "textDelta": {
      const { draft: number, text, soFar } = body.value;
      const before = !soFar && thread.draft?.number === number ? thread.draft.text : "";
      thread.draft = { number, text: before + text };
      break;
    }
    case "messageFinished":
      thread.draft = undefined;
      if (body.value.text.trim()) thread.entries.push({ kind: "reply", text: body.value.text });
      break;
    case "runChanged":
      thread.entries.push({ kind: "changes", changed: body.value });
      break;
    case "runRetrying":
      thread.draft = undefined;
      break;
    case "runFinished":
      // A queued prompt can be withdrawn while another run is writing.
      if (!dequeue(body.value.runId)) thread.draft = thread.running = undefined;
      if (body.value.error) {
        thread.entries.push({ kind: "notice", sentence: [body.value.error.message], bad: true });
      }
      break;
  }
}

function foldTools(thread: Thread, { body }: Event): void {
  switch (body.case) {
    case "messageFinished":
      for (const call of body.value.calls)
        thread.calls.set(call.callId, { arguments: call.arguments });
      break;
    case "approvalRequested": {
      const card = body.value;
      // It comes in the middle of a call, whose own card and answer must stay as they are.
      if (card.networkHost && toolEntry(thread, card.callId)) break;
      const mcp = card.mcpServer && `${card.mcpServer}/${card.mcpTool}`;
      const subject = card.masked ? "" : card.command || card.path || card.recipient || mcp;
      const change = { tool: card.tool, card, decision: undefined };
      updateTool(thread, card.callId, subject ? { ...change, subject } : change);
      break;
    }
    case "approvalDecided":
      for (const callId of thread.calls.keys()) {
        const isAnswered = toolEntry(thread, callId)?.card?.approvalId === body.value.approvalId;
        if (isAnswered) updateTool(thread, callId, { decision: body.value });
      }
      break;
    case "toolStarted": {
      const { callId, tool, subject, sandboxed } = body.value;
      updateTool(thread, callId, { tool, subject, sandboxed, started: true });
      break;
    }
    case "toolOutput":
      addOutput(thread, body.value.callId, body.value.text);
      break;
    case "toolFinished": {
      const { callId, tool, outcome, output, change } = body.value;
      updateTool(thread, callId, { tool, outcome, output, diff: change?.diff });
      thread.calls.delete(callId);
      break;
    }
  }
}

function foldCards(view: RoomView, event: Event): void {
  const { case: name, value } = event.body;
  const kind = KINDS.find(({ openedBy, settledBy }) => name === openedBy || name === settledBy);
  if (!kind || !value) return;
  const { noun, openedBy, operation, idField } = kind;
  const fields: Record<string, unknown> & { expiresAt?: Timestamp } = value;
  const id = String(fields[idField]);
  const { threadId } = event;
  if (name !== openedBy) {
    view.cards.delete(id);
    // A tool call's own row shows how its card was settled.
    if (name === "approvalDecided") return;
    const sentence = verdict(noun, id, event, view);
    view.thread(threadId).entries.push({ kind: "notice", sentence });
  } else if (fields.held !== false) {
    const card = { id, idField, threadId, openedBy, operation, expiresAt: ms(fields.expiresAt) };
    view.cards.set(id, { ...card, ...kind.describe(value, view, event) });
  }
}

function ms(at: Timestamp | undefined): number {
  return at ? timestampMs(at) : 0;
}
