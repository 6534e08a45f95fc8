// TypeScript's half of the room vectors. tests/terminal/view/test_room_vectors.py has the other.

import assert from "node:assert/strict";
import { test } from "node:test";
import { create, fromJson, type JsonObject, toJson } from "@bufbuild/protobuf";
import all from "../../../tests/web/room_vectors.json";
import { nameOf } from "../src/client/operations";
import { EventSchema, ToolOutcome } from "../src/gen/events_pb";
import { KINDS, sizeOf } from "../src/room/cards";
import { summary } from "../src/room/changes";
import { fold } from "../src/room/fold";
import { origin } from "../src/room/notices";
import { textOf } from "../src/room/sentence";
import type { Thread } from "../src/room/thread";
import { type Answer, type Card, type Entry, RoomView } from "../src/room/view";

interface Vector {
  name: string;
  /** A browser is never sent its events. */
  terminal_only?: boolean;
  /** Its card holds a secret, and so has no yes in a browser. */
  no_yes_in_browser?: boolean;
  events: JsonObject[];
  entries: string[];
  view: { cards?: { operation: string; yes?: object }[] };
}

const BROWSER_ONLY = / (asked to write|asked this room a question|offered the agent notes)\.$/;
const vectors = (all as unknown as Vector[]).filter((each) => !each.terminal_only);

function filled(fields: object): object {
  const isFilled = (value: unknown) => (Array.isArray(value) ? value.length : value);
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => isFilled(value)));
}

function lineOf(entry: Entry): string {
  switch (entry.kind) {
    case "notice":
      return `* ${textOf(entry.sentence)}${entry.quoted ? `: ${entry.quoted}` : ""}`;
    case "changes":
      return `* ${summary(entry.changed)}`;
    case "chat":
      return `chat ${textOf(entry.to ? [entry.author, " to ", entry.to] : [entry.author])}: ${entry.text}`;
    case "prompt":
      return `prompt ${textOf([entry.author])}: ${entry.text}${entry.task ? ` (${origin(entry.task)})` : ""}`;
    case "reply":
      return `reply ${entry.text}`;
    case "tool":
      return `tool ${entry.tool} ${entry.subject}: ${ToolOutcome[entry.outcome ?? 0]} ${entry.output}`;
  }
}

function cardSummary(card: Card): object {
  const { heading, text, path, reason, warnings, operation, answers } = card;
  const request = (answer?: Answer) => {
    const message = create(operation.input, { ...answer?.request, [card.idField]: card.id });
    return answer && toJson(operation.input, message, { useProtoFieldName: true });
  };
  return filled({
    ...{ heading, text, path, reason, warnings },
    thread: card.threadId,
    source: textOf(card.source),
    size: sizeOf(text),
    facts: card.facts?.map(textOf),
    tainted: card.isTainted,
    red: card.isRed,
    operation: nameOf(operation),
    yes: request(answers.filter((each) => each.yes && !each.lasting).at(-1)),
    no: request(answers.find((each) => each.label === "Refuse")),
  });
}

// The page draws an unfinished reply last. The terminal, and so the vectors, have it where it began.
const draftPlaces = new WeakMap<Thread, number>();

function viewAfter(events: JsonObject[]): RoomView {
  const view = new RoomView();
  for (const event of events.map((each) => fromJson(EventSchema, each))) {
    const thread = view.thread(event.threadId);
    if (!thread.draft) draftPlaces.set(thread, thread.entries.length);
    fold(view, event, 0);
  }
  return view;
}

function linesOf(thread: Thread): string[] {
  const lines = thread.entries.map(lineOf);
  if (thread.draft) lines.splice(draftPlaces.get(thread) ?? 0, 0, `reply ${thread.draft.text}`);
  return lines.filter((line) => !BROWSER_ONLY.test(line));
}

function runsOf(thread: Thread): object {
  return {
    queue: thread.waiting().map(({ runId }) => runId),
    running: thread.running?.runId,
    context: thread.context && `${thread.context.tokens}/${thread.context.window}`,
  };
}

function threadSummary(view: RoomView, thread: Thread): object {
  const { id, owner, title, isTainted, openProposal } = thread;
  return filled({
    ...{ id, owner, title, ...runsOf(thread) },
    state: view.stateOf(thread),
    tainted: isTainted,
    proposal: openProposal?.opened.proposalId,
    comments: openProposal?.comments.length,
    entries: linesOf(thread),
  });
}

for (const vector of vectors) {
  test(`the fold gives the result of: ${vector.name}`, () => {
    const view = viewAfter(vector.events);
    assert.deepEqual(linesOf(view.main), vector.entries);
    if (vector.no_yes_in_browser) for (const card of vector.view.cards ?? []) delete card.yes;
    const seen = filled({
      workspace: view.workspace,
      model: view.model,
      mode: view.mode,
      members: [...view.members.values()].map((each) => `${textOf([each])} ${each.role}`),
      ...runsOf(view.main),
      threads: [...view.threads.values()].map((thread) => threadSummary(view, thread)),
      tainted: view.status?.tainted,
      cost: view.cost(),
      cards: [...view.cards.values()].map(cardSummary),
    });
    assert.deepEqual(seen, vector.view);
  });
}

test("every kind of card has a vector", () => {
  const operations = vectors.flatMap(({ view }) => view.cards ?? []).map((card) => card.operation);
  assert.deepEqual(new Set(operations), new Set(KINDS.map((kind) => nameOf(kind.operation))));
});
