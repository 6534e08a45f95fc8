// The one fold of a room's events, with no I/O and no rules. The terminal's view/fold.py is its
// twin. tests/web/room_vectors.json holds both to one result.

import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import type { Event } from "../gen/events_pb";
import { KINDS } from "./cards";
import { isBad, noticeOf, verdict } from "./notices";
import { addOutput, toolEntry, updateTool } from "./tools";
import type { Prompt, RoomView } from "./view";

/** `now` is in milliseconds. An event that this client does not know changes nothing. */
export function fold(view: RoomView, event: Event, now: number): void {
  view.takeStatus(event.status);
  foldRoom(view, event, now);
  foldRuns(view, event);
  foldTools(view, event);
  foldCards(view, event);
  const sentence = noticeOf(event, view);
  if (sentence) view.entries.push({ kind: "notice", sentence, bad: isBad(event) });
}

function foldRoom(view: RoomView, { body, actor, at }: Event, now: number): void {
  switch (body.case) {
    case "roomOpened":
      view.workspace = body.value.workspace;
      view.model = body.value.model;
      view.seat("host", body.value.hostName, "host");
      break;
    case "modeChanged":
      view.mode = body.value.mode;
      break;
    case "modelChanged":
      view.model = body.value.model;
      break;
    case "contextCleared":
      view.context &&= { ...view.context, tokens: 0 };
      break;
    case "contextCompacted":
    case "messageFinished":
      // An outside agent's run has a context of its own.
      if (!view.running?.task) view.context = body.value.context ?? view.context;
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
      view.entries.push({ kind: "chat", author: view.person(actor), to, text, at: ms(at) });
      view.typing.delete(actor);
      break;
    }
  }
}

function foldRuns(view: RoomView, { body, actor, at }: Event): void {
  // A prompt joins the conversation when its turn comes, so that each reply follows its prompt.
  const dequeue = (runId: string): Prompt | undefined => {
    const prompt = view.queue.get(runId);
    if (!prompt) return undefined;
    view.queue.delete(runId);
    view.cards.delete(runId);
    const { author, text, task } = prompt;
    view.entries.push({ kind: "prompt", author, text, task, at: ms(at) });
    return prompt;
  };
  switch (body.case) {
    case "promptQueued": {
      const { runId, text, task } = body.value;
      view.queue.set(runId, { runId, author: view.person(actor), text, task });
      view.typing.delete(actor);
      break;
    }
    case "runStarted":
      view.running = dequeue(body.value.runId);
      break;
    case "textDelta": {
      const { draft: number, text, soFar } = body.value;
      const before = !soFar && view.draft?.number === number ? view.draft.text : "";
      view.draft = { number, text: before + text };
      break;
    }
    case "messageFinished":
      view.draft = undefined;
      if (body.value.text.trim()) view.entries.push({ kind: "reply", text: body.value.text });
      break;
    case "runChanged":
      view.entries.push({ kind: "changes", changed: body.value });
      break;
    case "runRetrying":
      view.draft = undefined;
      break;
    case "runFinished":
      // A queued prompt can be withdrawn while another run is writing.
      if (!dequeue(body.value.runId)) view.draft = view.running = undefined;
      if (body.value.error) {
        view.entries.push({ kind: "notice", sentence: [body.value.error.message], bad: true });
      }
      break;
  }
}

function foldTools(view: RoomView, { body }: Event): void {
  switch (body.case) {
    case "messageFinished":
      for (const call of body.value.calls)
        view.calls.set(call.callId, { arguments: call.arguments });
      break;
    case "approvalRequested": {
      const card = body.value;
      const mcp = card.mcpServer && `${card.mcpServer}/${card.mcpTool}`;
      const subject = card.masked ? "" : card.command || card.path || card.recipient || mcp;
      const change = { tool: card.tool, card, decision: undefined };
      updateTool(view, card.callId, subject ? { ...change, subject } : change);
      break;
    }
    case "approvalDecided":
      for (const callId of view.calls.keys()) {
        const isAnswered = toolEntry(view, callId)?.card?.approvalId === body.value.approvalId;
        if (isAnswered) updateTool(view, callId, { decision: body.value });
      }
      break;
    case "toolStarted": {
      const { callId, tool, subject, sandboxed } = body.value;
      updateTool(view, callId, { tool, subject, sandboxed, started: true });
      break;
    }
    case "toolOutput":
      addOutput(view, body.value.callId, body.value.text);
      break;
    case "toolFinished": {
      const { callId, tool, outcome, output, change } = body.value;
      updateTool(view, callId, { tool, outcome, output, diff: change?.diff });
      view.calls.delete(callId);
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
  if (name !== openedBy) {
    view.cards.delete(id);
    // A tool call's own row shows how its card was settled.
    if (name === "approvalDecided") return;
    view.entries.push({ kind: "notice", sentence: verdict(noun, id, event, view) });
  } else if (fields.held !== false) {
    const card = { id, idField, openedBy, operation, expiresAt: ms(fields.expiresAt) };
    view.cards.set(id, { ...card, ...kind.describe(value, view, event.actor) });
  }
}

function ms(at: Timestamp | undefined): number {
  return at ? timestampMs(at) : 0;
}
