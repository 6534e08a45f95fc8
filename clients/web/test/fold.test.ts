import assert from "node:assert/strict";
import { test } from "node:test";
import { fromJson, type JsonObject } from "@bufbuild/protobuf";
import { EventSchema } from "../src/gen/events_pb";
import { fold } from "../src/room/fold";
import { textOf } from "../src/room/sentence";
import { diffOf } from "../src/room/tools";
import { RoomView } from "../src/room/view";
import { contextUsed, costSoFar } from "../src/ui/StatusLine";

function after(events: JsonObject[], view = new RoomView()): RoomView {
  for (const event of events) fold(view, fromJson(EventSchema, event), 0);
  return view;
}

const texts = (view: RoomView) =>
  view.main.entries.map((x) =>
    x.kind === "tool"
      ? x.subject
      : x.kind === "changes"
        ? x.changed.diff
        : x.kind === "notice"
          ? textOf(x.sentence)
          : x.text,
  );
const queued = (run_id: string) => ({ actor: "m1", prompt_queued: { run_id, text: run_id } });
const delta = (text: string, so_far = false) => ({ text_delta: { text, draft: 4, so_far } });

test("a draft that is sent again after a drop is not doubled", () => {
  const view = after([delta("one "), delta("one two ", true), delta("three")]);
  assert.equal(view.main.draft?.text, "one two three");
  after([{ message_finished: { text: "one two three.", draft: 4 } }], view);
  assert.deepEqual([view.main.draft, texts(view)], [undefined, ["one two three."]]);
});

test("a reply that was cut short is kept once, marked, and has no price of its own", () => {
  const cut = { message_finished: { text: "so", draft: 4, cut_short: "CUT_RUN_ENDED" } };
  const view = after([{ status: {} }, delta("so"), cut]);
  assert.deepEqual([texts(view), view.cost()], [["so", "The reply was cut short."], "$0.00"]);
});

test("a retry voids the draft, and a withdrawn prompt does not", () => {
  const view = after([queued("r1"), { run_started: { run_id: "r1" } }, queued("r2"), delta("so")]);
  after([{ run_finished: { run_id: "r2", outcome: "RUN_OUTCOME_ABORTED" } }], view);
  assert.deepEqual(
    [view.main.draft?.text, view.main.running?.runId, view.main.queue.size],
    ["so", "r1", 0],
  );
  assert.equal(after([{ run_retrying: { run_id: "r1" } }], view).main.draft, undefined);
});

test("a queued prompt comes after the reply to the one before it", () => {
  const view = after([
    queued("r1"),
    { run_started: { run_id: "r1" } },
    queued("r2"),
    { message_finished: { text: "reply" } },
    { run_finished: { run_id: "r1", outcome: "RUN_OUTCOME_COMPLETED" } },
    { run_started: { run_id: "r2" } },
  ]);
  assert.deepEqual(texts(view), ["r1", "reply", "r2"]);
});

test("a call that was refused without a card still shows what it was", () => {
  const edit = JSON.stringify({ path: ".env", old: "a\nb\n", new: "c" });
  const calls = [edit, "null", '{"path": 3'].map((x, n) => ({ call_id: `c${n}`, arguments: x }));
  const outcome = "TOOL_OUTCOME_REFUSED";
  const view = after([
    { message_finished: { calls } },
    ...calls.map(({ call_id }) => ({ tool_finished: { call_id, tool: "edit", outcome } })),
  ]);
  assert.deepEqual(texts(view), [".env", "", ""]);
  assert.deepEqual(
    view.main.entries.map((x) => x.kind === "tool" && diffOf(x)),
    ["-a\n-b\n+c\n", "", ""],
  );
  assert.equal(view.main.calls.size, 0);
});

test("the cost never passes for whole when a price is missing", () => {
  const context = { tokens: 25, window: 100 };
  const priced = { message_finished: { usage: { cost_usd: 0.5 }, context } };
  const told = (usd: number, incomplete: boolean) => ({ status: { cost: { usd, incomplete } } });
  assert.equal(costSoFar(after([told(0.5, false), told(1, false)])), "cost $1.00");
  assert.equal(costSoFar(after([told(0, true)])), "cost unknown");
  assert.equal(costSoFar(after([told(0.5, true)])), "cost $0.50 + unknown");
  assert.equal(costSoFar(after([priced])), "cost unknown", "an older host does not tell");
  assert.equal(contextUsed(after([priced]).main), "context 25%");
  assert.equal(contextUsed(after([priced, { context_cleared: {} }]).main), "context 0%");
});

test("the mark on typed names is explained once", () => {
  const joined = (member_id: string, name: string) => ({ member_joined: { member_id, name } });
  const view = after([joined("m1", "~gus"), joined("m2", "~ola")]);
  assert.deepEqual(texts(view), [
    "[m1] ~gus joined. A ~ marks a name that was only typed: no team has certified it.",
    "[m2] ~ola joined.",
  ]);
});

test("the conversation still says who asked, once a card has lapsed and left the page", () => {
  const answer = "ANSWER_LAPSED";
  const view = after([
    { member_joined: { member_id: "m1", name: "gus", role: "viewer" } },
    { member_joined: { member_id: "m2", name: "chat", role: "importer" } },
    { access_requested: { request_id: "w1", member_id: "m1" } },
    { access_decided: { request_id: "w1", answer } },
    { briefing_requested: { request_id: "q1", teammate: { name: "ada" }, held: true } },
    { briefing_decided: { request_id: "q1", answer } },
    { import_offered: { offer_id: "o1", member_id: "m2" } },
    { import_decided: { offer_id: "o1", answer } },
  ]);
  assert.deepEqual(texts(view).slice(2), [
    "[m1] gus asked to write.",
    "Request w1 lapsed without an answer.",
    "ada asked this room a question.",
    "Question q1 lapsed without an answer.",
    "[m2] chat offered the agent notes.",
    "Import o1 lapsed without an answer.",
  ]);
});
