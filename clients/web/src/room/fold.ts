// Events in, view out. There is no I/O here, and no rule: only what each event means to a reader.

import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { type ContextUse, Cut, type Event, type Usage } from "../gen/events_pb";
import { noteOn, PASS_LETS } from "./notices";
import { addOutput, updateTool } from "./tools";
import type { Prompt, RoomView } from "./view";

/** `now` is in milliseconds. An event that this client does not know changes nothing. */
export function fold(view: RoomView, event: Event, now: number): void {
  foldRoom(view, event);
  foldPeople(view, event, now);
  foldRuns(view, event);
  foldTools(view, event);
  const note = noteOn(view, event);
  if (note) view.entries.push({ kind: "note", ...note });
}

function foldRoom(view: RoomView, { body }: Event): void {
  switch (body.case) {
    case "roomOpened":
      view.workspace = body.value.workspace;
      view.model = body.value.model;
      seat(view, "host", body.value.hostName, "host");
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
      account(view, body.value);
      break;
    case "messageFinished":
      // The cost of one that its run's end cut comes in `usageCounted`.
      if (body.value.cutShort !== Cut.RUN_ENDED) account(view, body.value);
      break;
    case "skillAdded":
    case "skillRemoved":
      view.skillChanges += 1;
      break;
    case "usageCounted":
      if (body.value.usage?.estimated) account(view, body.value);
      break;
    case "roomForked":
      for (const id of view.members.keys()) if (id !== "host") view.members.delete(id);
      break;
  }
}

function foldPeople(view: RoomView, { body, actor, at }: Event, now: number): void {
  switch (body.case) {
    case "memberJoined":
      seat(view, body.value.memberId, body.value.name, body.value.role);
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
    case "joinRequested": {
      const request = body.value;
      const id = request.requestId;
      view.cards.set(id, { kind: "knock", id, expiresAt: ms(request.expiresAt), request });
      break;
    }
    case "accessRequested": {
      const request = body.value;
      const [id, author] = [request.requestId, view.person(request.memberId)];
      view.cards.set(id, { kind: "access", id, expiresAt: ms(request.expiresAt), author, request });
      break;
    }
    case "briefingRequested": {
      const request = body.value;
      const [id, expiresAt] = [request.requestId, ms(request.expiresAt)];
      if (request.held) view.cards.set(id, { kind: "question", id, expiresAt, request });
      break;
    }
    case "importOffered": {
      const { offerId: id, memberId, text, expiresAt } = body.value;
      const author = view.person(memberId);
      view.cards.set(id, { kind: "import", id, expiresAt: ms(expiresAt), author, text });
      break;
    }
    case "importDecided":
      view.cards.delete(body.value.offerId);
      break;
    case "briefingDecided":
    case "joinDecided":
    case "accessDecided":
      view.cards.delete(body.value.requestId);
      break;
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
      const { runId: id, text, held, task } = body.value;
      const expiresAt = ms(body.value.expiresAt);
      const author = view.person(actor);
      view.queue.set(id, { runId: id, author, text, held, task });
      view.typing.delete(actor);
      if (held) view.cards.set(id, { kind: "prompt", id, expiresAt, author, text, task });
      break;
    }
    case "promptPassed":
      Object.assign(view.queue.get(body.value.runId) ?? {}, { held: false });
      view.cards.delete(body.value.runId);
      break;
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
      if (dequeue(body.value.runId)) break;
      view.draft = view.running = undefined;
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
      const request = body.value;
      const { approvalId: id, callId, tool, command, path, recipient, expiresAt } = request;
      const [author, task] = [view.person(request.author), view.running?.task];
      view.cards.set(id, { kind: "approval", id, expiresAt: ms(expiresAt), author, task, request });
      const mcp = request.mcpServer && `${request.mcpServer}/${request.mcpTool}`;
      const subject = command || path || recipient || mcp;
      updateTool(view, callId, { tool, subject, card: request, decision: undefined });
      break;
    }
    case "approvalDecided": {
      const card = view.cards.get(body.value.approvalId);
      view.cards.delete(body.value.approvalId);
      if (card?.kind === "approval")
        updateTool(view, card.request.callId, { decision: body.value });
      break;
    }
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

function seat(view: RoomView, id: string, name: string, role: string): void {
  view.names.set(id, name);
  if (PASS_LETS[role]) view.passes.add(id);
  view.members.set(id, { id, name, role, here: false });
}

function account(
  view: RoomView,
  { usage, context }: { usage?: Usage; context?: ContextUse },
): void {
  // An outside agent's run has a context of its own.
  if (!view.running?.task) view.context = context ?? view.context;
  view.cost.usd += usage?.costUsd ?? 0;
  view.cost.unknown ||= usage?.costUsd === undefined;
}

function ms(at: Timestamp | undefined): number {
  return at ? timestampMs(at) : 0;
}
